"""Turning a sheet of products into settings, and writing their splits."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

from slopewise.formats.sheets import cell_of, write_csv
from slopewise.model.arms import Arms
from slopewise.model.errors import InputError, some, unknown
from slopewise.model.names import AnyName
from slopewise.model.wording import counted
from slopewise.study.arms import find_arm, find_name, own_arms
from slopewise.study.database.loading import bare_episodes
from slopewise.study.database.rows import LISTED
from slopewise.study.database.transaction import Transaction
from slopewise.study.naming import episode_key
from slopewise.study.settings import Settings

if TYPE_CHECKING:  # the reader loads Polars
    from slopewise.reading.catalogue import Product


def settings_for(
    transaction: Transaction, products: Mapping[AnyName, "Product"], control: AnyName, distinct: bool
) -> dict[AnyName, Settings]:
    """See `Study.settings_for`."""
    rows = {row.key: row for row in bare_episodes(transaction, list(map(episode_key, products)))}
    if closed := [name for name in products if (row := rows.get(episode_key(name))) and row.closed]:
        warnings.warn(f"no split is made for {counted(len(closed), 'closed episode')}: {some(closed)}", stacklevel=3)
    listed, described = transaction.listed, {}
    known = {
        arm: listed and find_arm(listed, arm) for arm in {arm for product in products.values() for arm in product.arms}
    }
    new = [arm for arm, place in known.items() if place is None]
    # A few arms that the study's list lacks are more likely a slip than ladders of the products' own.
    takes_own = listed is None or transaction.settings.get("own_arms") or 2 * len(new) > len(known)
    for name in products.keys() - set(closed):
        product, row = products[name], rows.get(episode_key(name))
        try:
            arms = listed if row is None else row.arms
            is_own = (row is not None and row.origin != LISTED) or any(known[arm] is None for arm in product.arms)
            if product.arms and is_own and listed and not takes_own and (row is None or row.origin == LISTED):
                lacking = next(arm for arm in product.arms if known[arm] is None)
                raise InputError(
                    f"{unknown('arm', lacking, listed.names)}. If it is new, add it first: study arm STUDY {lacking}"
                )
            own = (
                own_arms(transaction, list(product.arms), list(product.points.values()), row.arms if row else None)
                if product.arms and is_own
                else None
            )
            described[name] = Settings(arms=own, distinct=distinct, **_settings(product, own or arms, control))
        except InputError as error:
            raise InputError(f"episode {name!r}: {error}") from None
    return {name: described[name] for name in products if name in described}


def _settings(product: "Product", arms: Arms | None, control: AnyName) -> Settings:
    def named(name: AnyName) -> AnyName:
        return find_name(arms, name) if arms else name

    control = control if product.control is None else product.control
    return {
        "payoff": {named(arm): value for arm, value in product.arms.items() if value is not None} or None,
        "allowed": list(map(named, product.arms)) or None,
        "features": product.features,
        "control": None if control is None else named(control),
    }


def write_splits(
    path: object, header: Sequence[str], splits: Iterable[tuple[AnyName, AnyName, Mapping[AnyName, int]]]
) -> None:
    """Of episodes, each with its period and split. `header` names the episode's columns, and then the arm's."""
    rows = (
        [
            *map(cell_of, episode if len(header) > 2 else [episode]),
            period,
            cell_of(arm),
            n,
            round(n / max(sum(split.values()), 1), 6),
        ]
        for episode, period, split in splits
        for arm, n in split.items()
    )
    write_csv(path, [*header[:-1], "period", header[-1], "trials", "share"], rows)
