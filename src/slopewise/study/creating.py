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
    """Return a study made from arms, a space or a file, with the account of the file's import if there was one.

    A log's episodes keep to their own arms. If they share a list, new episodes get it. `options` are a Study's.
    """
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
    if given.options:  # only an export has them
        account = study.service.restore(history)
    else:
        account = study.import_history(history, distinct=distinct)
    _restore_states(study, given)
    return study, account


def _restore_states(study: Study, export: Export) -> None:
    """Give the episodes their settings, retire arms, and close the episodes that were closed."""
    settings = dict(export.options)
    # An episode with a kept arm is closed first, since that arm may have been taken off offer later.
    with_kept_arm = [episode for episode in export.closed if export.kept.get(episode) is not None]
    for episode in with_kept_arm:
        study.episode(episode).close(export.kept[episode])
        if episode in settings:
            settings[episode] = settings[episode] | Settings(open=None)
    study.describe(settings)
    for arm in export.retired:
        study.retire_arm(arm)
    for episode in export.closed:
        if export.kept.get(episode) is None:
            study.episode(episode).close()
