"""Turning a sheet of products into settings, and writing their splits."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

from slopewise.formats.sheets import cell_of, write_table
from slopewise.model.arms import Arms
from slopewise.model.errors import InputError, unknown
from slopewise.model.names import AnyName
from slopewise.study.arms import find_arm, find_name, own_arms
from slopewise.study.database.loading import bare_episodes
from slopewise.study.database.rows import LISTED
from slopewise.study.database.transaction import Transaction
from slopewise.study.naming import episode_key
from slopewise.study.refusals import OnRefusal, Refused, check_each
from slopewise.study.settings import Settings

if TYPE_CHECKING:  # the reader loads Polars
    from slopewise.reading.catalogue import Product


def settings_for(
    transaction: Transaction,
    products: Mapping[AnyName, "Product"],
    control: AnyName,
    distinct: bool,
    on_refusal: OnRefusal,
    add_arms: bool,
) -> dict[AnyName, Settings]:
    """Return the settings that a sheet gives each product. `Study.settings_for` describes the arguments."""
    rows = {row.key: row for row in bare_episodes(transaction, list(map(episode_key, products)))}
    listed = transaction.listed
    described = {}
    known = {
        arm: listed and find_arm(listed, arm) for arm in {arm for product in products.values() for arm in product.arms}
    }
    new = [arm for arm, place in known.items() if place is None]
    # A few arms that the study's list lacks are more likely a slip than ladders of the products' own.
    takes_own = add_arms or listed is None or transaction.settings.get("own_arms") or 2 * len(new) > len(known)

    def describe(name: AnyName) -> None:
        product = products[name]
        row = rows.get(episode_key(name))
        if row is not None and row.closed:
            described[name] = Settings()
            return
        if product.problem:
            raise InputError(product.problem)
        if row is not None and product.control is None and control is None and row.traits.control is not None:
            product = product.with_price(row.arms.names[row.traits.control])
        is_listed = row is None or row.origin == LISTED
        lacking = [arm for arm in product.arms if known.get(arm) is None]
        if lacking and listed and is_listed and not takes_own:
            hint = "If it is new, ask to `add_arms`"
            raise InputError(f"{unknown('arm', lacking[0], listed.names)}. {hint}")
        current = row.arms if row else None
        own = None
        if product.arms and (lacking or not is_listed):
            own = own_arms(transaction, list(product.arms), list(product.points.values()), current)
        arms = own or current or listed
        described[name] = Settings(arms=own, distinct=distinct, **_settings(product, arms, control))

    try:
        check_each(zip(products, products, strict=True), describe)
    except Refused as refused:
        refused.report_to(on_refusal)
    return described


def _settings(product: "Product", arms: Arms | None, control: AnyName) -> Settings:
    def named(name: AnyName) -> AnyName:
        if arms:
            return find_name(arms, name)
        return name

    if product.control is not None:
        control = product.control
    payoff = {named(arm): value for arm, value in product.arms.items() if value is not None}
    allowed = list(map(named, product.arms))
    if control is not None:
        control = named(control)
    return {
        "payoff": payoff or None,
        "allowed": allowed or None,
        "features": product.features,
        "control": control,
    }


def write_splits(
    path: object, header: Sequence[str], splits: Iterable[tuple[AnyName, AnyName, Mapping[AnyName, int]]]
) -> None:
    """Write (episode, period, split) triples as a table. `header` names the episode's columns, then the arm's."""

    def rows() -> Iterator[list[object]]:
        for episode, period, split in splits:
            episode_parts = episode if len(header) > 2 else [episode]
            total = max(sum(split.values()), 1)
            for arm, trials in split.items():
                # The one arm of a paused or closed episode gets all its visitors, even if none are expected.
                share = 1.0 if len(split) == 1 else round(trials / total, 6)
                yield [*map(cell_of, episode_parts), period, cell_of(arm), trials, share]

    write_table(path, [*header[:-1], "period", header[-1], "trials", "share"], rows())
