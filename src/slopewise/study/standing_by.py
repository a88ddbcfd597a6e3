"""The one arm that all visitors get in an episode that is paused or closed."""

from collections.abc import Collection, Mapping
from dataclasses import replace

from slopewise.model.names import AnyName
from slopewise.model.periods import period_key
from slopewise.study.access import Access
from slopewise.study.database.loading import bare_episodes, bare_or_new, with_counts, with_traffic
from slopewise.study.database.offers import offers_of
from slopewise.study.database.plans import plans_of, standing
from slopewise.study.database.saving import save
from slopewise.study.menus import Menu, menu_of
from slopewise.study.naming import episode_key
from slopewise.study.planning import PlanRequest, decide
from slopewise.study.refusals import Refused
from slopewise.study.settings import any_has_trials, distinct_among, revise_all
from slopewise.study.visitors import Visitors

NO_TRIALS = "0 trials give its arms no shares; give it at least 1, or leave it out of this plan"


def plan_many(access: Access, request: PlanRequest, sizes: Mapping[str, int]) -> dict[str, dict[AnyName, int]]:
    """Return each episode's split, by key.

    Those that are paused or closed, and stay so, are given no plan. Nor are those that it pauses and gives no trials.
    """
    with access.reading() as transaction:
        ended = transaction.ended().intersection(sizes)
    for key, change in request.settings.items():
        if not isinstance(change, Mapping):
            continue
        if change.get("paused") and sizes[key] == 0:
            ended.add(key)
        elif change.get("open") or change.get("paused") is False:
            ended.discard(key)
    names = {key: name for key, name in zip(sizes, request.names, strict=True) if key not in ended}
    if empty := {name: NO_TRIALS for key, name in names.items() if sizes[key] == 0}:
        Refused(empty).report_to(request.on_refusal)
    running = replace(request, names=[name for key, name in names.items() if sizes[key]])
    ended -= _store_settings(access, request, ended)
    if ended and request.period is not None and not request.dry_run:
        _excuse(access, ended, period_key(request.period))
    splits = {}
    if running.names:
        splits = decide(access, running)
    return splits | {key: {arm: sizes[key]} for key, arm in single_arms(access, ended).items()}


def _store_settings(access: Access, request: PlanRequest, keys: Collection[str]) -> set[str]:
    """Store the request's settings for these episodes, and return the keys of those that were refused."""
    changes = {key: request.settings[key] for key in keys if request.settings.get(key)}
    refused_keys: set[str] = set()
    while changes:
        try:
            with access.writing(commit=not request.dry_run) as transaction:
                names = [name for name in request.names if episode_key(name) in changes]
                rows = with_counts(transaction, bare_or_new(transaction, names, distinct_among(changes)))
                revised = revise_all(transaction, rows, changes)
                save(transaction, revised)
                if any_has_trials(revised):
                    transaction.invalidate_fits()
            break
        except Refused as refused:
            refused.report_to(request.on_refusal)
            for key in map(episode_key, refused.reasons):
                del changes[key]
                refused_keys.add(key)
    return refused_keys


def _excuse(access: Access, keys: Collection[str], period: str) -> None:
    """Exempt a period from the traffic alarm: these episodes get one arm in it, whatever an earlier plan said.

    A period that the user has left out stays left out.
    """
    with access.writing() as transaction:
        rows = bare_episodes(transaction, keys)
        planned = {number for number, _ in standing(plans_of(transaction, rows, {period}))}
        rows = with_traffic(transaction, [row for row in rows if row.id in planned])
        for row in rows:
            traffic = row.state.log.traffic
            if period not in traffic.left_out:
                traffic.decide([period], trusted=True)
        save(transaction, rows)


def single_arms(access: Access, keys: Collection[str]) -> dict[str, AnyName]:
    """Return the arm that visitors get, by key, for those of these episodes that are paused or closed."""
    menus = _menus(access, keys)
    if undecided := [key for key, menu in menus.items() if menu.stand_in is None and any(menu.usable)]:
        Visitors(access).elect(*undecided)
        menus |= _menus(access, undecided)
    return {key: menu.arms.names[menu.stand_in] for key, menu in menus.items() if menu.stand_in is not None}


def _menus(access: Access, keys: Collection[str]) -> dict[str, Menu]:
    """Return the menus of these episodes, but for any that are running by now."""
    with access.reading() as transaction:
        menus = {key: menu_of(transaction, offer) for key, offer in offers_of(transaction, keys).items()}
    return {key: menu for key, menu in menus.items() if menu.has_ended}
