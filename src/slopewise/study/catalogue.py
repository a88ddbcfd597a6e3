"""Planning a sheet of products, and writing their splits."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, cast

import numpy as np

from slopewise.formats.sheets import cell_of, write_csv
from slopewise.model.arms import Arms
from slopewise.model.errors import InputError, some, unknown
from slopewise.model.names import AnyName
from slopewise.model.placing import subset
from slopewise.model.wording import counted
from slopewise.reading.catalogue import Product
from slopewise.study.arms import find_arm, find_name, in_study, offered_in
from slopewise.study.database.plans import timetables
from slopewise.study.database.rows import LISTED
from slopewise.study.database.transaction import Transaction, episode_key
from slopewise.study.study import Study


def plan_products(
    study: Study, products: Mapping[AnyName, Product], described: Mapping[AnyName, Mapping[str, Any]], **options: Any
) -> dict[AnyName, dict[AnyName, int]]:
    """`Study.plan`, for those that `describe_products` has not left out."""
    return study.plan({name: products[name].trials for name in described}, describe=described, **options)


def describe_products(
    study: Study, products: Mapping[AnyName, Product], control: AnyName = None, distinct: bool = False
) -> dict[AnyName, dict[str, Any]]:
    """Each one's arms and settings, for `Study.describe`. Closed ones are left out, with a warning.

    A product gets only the arms that the sheet lists for it, if it lists any. `control` is for the products that have
    none of their own.
    """
    with study.access.reading() as transaction:
        rows = {row.key: row for row in transaction.episodes(list(map(episode_key, products)))}
    if closed := [name for name in products if (row := rows.get(episode_key(name))) and row.closed]:
        warnings.warn(f"no split is made for {counted(len(closed), 'closed episode')}: {some(closed)}", stacklevel=2)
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
                _own_arms(transaction, list(product.arms), list(product.points.values()), row.arms if row else None)
                if product.arms and is_own
                else None
            )
            described[name] = {"arms": own, "distinct": distinct, **_settings(product, own or arms, control)}
        except InputError as error:
            raise InputError(f"episode {name!r}: {error}") from None
    return {name: described[name] for name in products if name in described}


def _settings(product: Product, arms: Arms | None, control: AnyName) -> dict[str, Any]:
    def named(name: AnyName) -> AnyName:
        return find_name(arms, name) if arms else name

    control = control if product.control is None else product.control
    return {
        "payoff": {named(arm): value for arm, value in product.arms.items() if value is not None} or None,
        "allowed": list(map(named, product.arms)) or None,
        "features": product.features,
        "control": None if control is None else named(control),
    }


def has_labels(study: Study) -> bool:
    """Whether the study's arms are texts, so that a file's are too, though they look like numbers."""
    return any(isinstance(name, str) for name in listed.names) if (listed := study.arms) else not study.space.axes


def arms_for(study: Study, episode: AnyName, names: Sequence[AnyName], coords: Sequence[float]) -> Arms:
    """Arms of an episode's own, from their names and any coordinates."""
    with study.access.reading() as transaction:
        row = transaction.find(episode)
    return _own_arms(transaction, names, coords, row.arms if row else None)


def _own_arms(transaction: Transaction, names: Sequence[AnyName], points: Sequence[Any], had: Arms | None) -> Arms:
    """Arms in the study's space: at `points`, or else where the episode `had` them, or else at their own numbers."""
    if had is not None:
        places = [find_arm(had, name) for name in names]
        names = [name if place is None else had.names[place] for name, place in zip(names, places, strict=True)]
        if not points and None not in places:
            return subset(had, cast(list[int], places), np.ones(len(names)))
    numbers = not any(isinstance(name, str) for name in names)
    if points and not transaction.space.axes:
        raise InputError("this study's arms are only names, and take no `coords`")
    given = Arms(points or (names if numbers else None), names=names, family=transaction.space.family)
    return in_study(transaction, given, bool(points))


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


def latest_splits(study: Study) -> list[tuple[AnyName, str, dict[AnyName, int]]]:
    """Each open episode's plan in force and any for a later date, over the arms on offer."""
    with study.access.reading() as transaction:
        rows = transaction.episodes(transaction.running())
        plans = timetables(transaction, rows)
    return [
        (
            row.name,
            plan.period,
            {row.arms.names[arm]: int(plan.trials[arm]) for arm in np.flatnonzero(offered_in(transaction, row))},
        )
        for row in sorted(rows, key=lambda row: row.position)
        for plan in plans.get(row.id, ())
    ]
