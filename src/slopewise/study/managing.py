"""An episode's settings as plain values, both ways, for the command and the server."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from slopewise.model.errors import InputError, some
from slopewise.model.metrics import Limit
from slopewise.model.names import AnyName, text_of
from slopewise.model.payoffs import has_payoffs
from slopewise.study.arms import find_arm, find_name, kept_in
from slopewise.study.catalogue import arms_for
from slopewise.study.database.rows import EpisodeRow
from slopewise.study.database.summary import state_of
from slopewise.study.database.transaction import episode_key
from slopewise.study.flags import flag_type
from slopewise.study.settings import distinct_among, revise_all
from slopewise.study.study import Study


def change(study: Study, episode: AnyName, given: Mapping[str, Any]) -> None:
    """`Study.describe` for one episode, whose arms may be spelt as text. `arms` and `coords` are lists."""
    options = {name: value for name, value in given.items() if value is not None}
    if "coords" in options and "arms" not in options:
        raise InputError("`coords` say where `arms` lie, so give the `arms` too")
    if "arms" in options:
        options["arms"] = arms_for(study, episode, options["arms"], options.pop("coords", ()))
    before = study[episode].arms if episode in study else study.arms
    known = options.get("arms") or before
    named: Any = partial(find_name, known) if known else lambda name: name
    for option in ("payoff", "split"):
        if isinstance(options.get(option), Mapping):
            options[option] = {named(arm): value for arm, value in options[option].items()}
    if "arms" in options and before is not None and has_payoffs(before):
        own, stated = options["arms"], options.get("payoff", {})
        usual = {arm: float(before.payoff[place]) for arm in own.names if (place := find_arm(before, arm)) is not None}
        if lacking := [arm for arm in own.names if arm not in usual | stated]:
            raise InputError(f"the other arms have payoffs, so give {some(lacking)} a `payoff` too")
        options["payoff"] = usual | stated
    options |= {"allowed": list(map(named, options["allowed"]))} if "allowed" in options else {}
    options |= {"control": named(options["control"])} if "control" in options else {}
    options |= (
        {"limits": {name: Limit(**ends) for name, ends in options["limits"].items()}} if "limits" in options else {}
    )
    study.describe({episode: options})


def settings_of(study: Study, name: AnyName, floats: bool = False) -> dict[str, Any]:
    episode = study[name]
    arms, limits = episode.arms, {metric: vars(limit) for metric, limit in episode.limits.items()}
    payoff = {text_of(arm): float(arms.payoff[arms.position(arm)]) for arm in episode.allowed}
    found: dict[str, Any] = {
        "episode": episode.name,
        "flag": episode.flag,
        "type": flag_type(arms, floats),
        "payoff": payoff,
    }
    with study.access.reading() as transaction:
        row = transaction.episode(name)
        kept, _ = kept_in(transaction, row)
    found |= {"state": state_of(row.closed, row.dormant, bool(row.traits.paused))}
    found |= {"keep": None if kept is None else arms.names[kept], **row.state.guards._asdict()}
    return found | {"features": episode.features, "control": episode.control, "aim": episode.aim, "limits": limits}


def drafted(study: Study, described: Mapping[AnyName, Mapping[str, Any]]) -> tuple[list[EpisodeRow], list[EpisodeRow]]:
    """The episodes as `Study.describe` would leave them, and those that it would change. Nothing is stored."""
    options = {episode_key(name): own for name, own in described.items()}
    with study.access.reading() as transaction:
        rows = transaction.named(list(described), distinct_among(options))
        return rows, revise_all(transaction, rows, options)[0]
