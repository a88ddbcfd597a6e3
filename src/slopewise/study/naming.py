"""What identifies an episode in a study."""

from collections.abc import Collection, Iterable

from slopewise.formats.encoding import encode_name
from slopewise.model.errors import InputError
from slopewise.model.names import AnyName, key_of, loose_key


def episode_key(name: AnyName) -> str:
    """Return the name as the text that identifies it. Raises InputError for one that cannot be stored."""
    encode_name(name)
    if not (key := key_of(name)):
        raise InputError("an episode's name cannot be blank")
    return key


def check_distinct(episodes: Iterable[AnyName]) -> None:
    """Refuse names that a study cannot store, or cannot tell apart."""
    seen: dict[str, AnyName] = {}
    for name in episodes:
        encode_name(name)
        if (other := seen.setdefault(key_of(name), name)) is not name:
            raise InputError(f"two episodes, {other!r} and {name!r}, read the same, so a study cannot tell them apart")


def refuse_lookalikes(known: dict[str, str], fresh: Collection[str], distinct: Collection[str]) -> None:
    """Refuse a new key that is nearly another. `known` has keys by their loose ones, and the `fresh` join it."""
    for key in fresh:
        if (other := known.setdefault(loose_key(key), key)) != key and key not in distinct:
            raise InputError(
                f"the new episode {key!r} differs from {other!r} only in case, spaces or leading zeros. If they "
                "are one, spell them alike (in a file, with `rename`); if they are two, say that they are `distinct`"
            )
