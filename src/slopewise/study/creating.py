"""Creating a study from what was read: a log of past episodes, or another study's export."""

from typing import Any

from slopewise.model.arms import Arms, Space
from slopewise.model.history import checked_history
from slopewise.study.export import Export
from slopewise.study.imports.account import Account
from slopewise.study.naming import check_distinct, episode_key, refuse_lookalikes
from slopewise.study.settings import Settings
from slopewise.study.study import Study


def create(
    name: str, given: Export | Arms | Space, storage: str, distinct: bool = False, **options: Any
) -> tuple[Study, Account | None]:
    """A log's episodes keep to their own arms. If they share a list, new episodes get it. `options` are a Study's."""
    if not isinstance(given, Export):
        return Study(name, given, storage=storage, **options), None
    history = given.history
    check_distinct(history.episodes)  # these before any file is made
    checked_history(history)
    if not (distinct or given.options):
        refuse_lookalikes({}, list(map(episode_key, history.episodes)), ())
    options["aim"] = options.get("aim") or given.aim
    options["arm_name"] = options.get("arm_name") or given.arm_name
    study = Study(
        name,
        given.problem or history.listed or history.space,
        storage=storage,
        **options,
    )
    account = study.service.restore(history) if given.options else study.import_history(history, distinct=distinct)
    kept = {closed: given.kept[closed] for closed in given.closed if given.kept.get(closed) is not None}
    for closed, arm in kept.items():  # first, since that arm may have been taken off offer later
        study.episode(closed).close(arm)
    study.describe(
        {episode: own | Settings(open=None) if episode in kept else own for episode, own in given.options.items()}
    )
    for retired in given.retired:
        study.retire_arm(retired)
    for closed in given.closed:
        if closed not in kept:
            study.episode(closed).close()
    return study, account
