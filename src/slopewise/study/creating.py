"""Creating a study from what was read: a log of past episodes, or another study's export."""

import tempfile
from contextlib import suppress
from typing import Any

from slopewise.model.arms import Arms, Space
from slopewise.model.errors import StorageError
from slopewise.model.history import checked_history
from slopewise.study.export import Export
from slopewise.study.imports.account import Account
from slopewise.study.naming import check_distinct, episode_key, refuse_lookalikes
from slopewise.study.settings import Settings
from slopewise.study.study import Study, study_exists


def create(
    name: str, given: Export | Arms | Space, storage: str, distinct: bool = False, **options: Any
) -> tuple[Study, Account | None]:
    """Return a study made from arms, a space or a file, with the account of the file's import if there was one.

    A log's episodes keep to their own arms. If they share a list, new episodes get it. `options` are a Study's.
    If the file is refused, no new study is left behind.
    """
    if not isinstance(given, Export):
        return Study(name, given, storage=storage, **options), None
    history = given.history
    check_distinct(history.episodes)  # these before any file is made
    checked_history(history)
    if not (distinct or given.has_states):
        refuse_lookalikes({}, list(map(episode_key, history.episodes)), ())
    options["aim"] = options.get("aim") or given.aim
    options["arm_name"] = options.get("arm_name") or given.arm_name
    arms = given.problem or history.listed or history.space
    if isinstance(given.problem, Arms):  # an export's list has been accepted once already
        options["confirm"] = given.problem.names
    if given.has_states:  # restoring an export takes several transactions, so meet any fault in it elsewhere first
        with tempfile.TemporaryDirectory(prefix="slopewise-", ignore_cleanup_errors=True) as folder:
            _fill(Study(name, arms, storage=f"{folder}/study.db", **options), given, distinct)
    if study_exists(name, storage):
        # Opening a study with an `arm_name` stores that, so it is given only once the file has been accepted.
        account = _fill(Study(name, arms, storage=storage, **options | {"arm_name": None}), given, distinct)
        return Study(name, storage=storage, **options), account
    study = Study(name, arms, storage=storage, **options)
    try:
        return study, _fill(study, given, distinct)
    except BaseException:
        with suppress(StorageError, OSError):  # the first error is the one to report
            study.service.discard_if_empty()
        raise


def _fill(study: Study, given: Export, distinct: bool) -> Account:
    """Store a file's counts and states in the study, and return the account of its rows."""
    if given.has_states:
        account = study.service.restore(given.history)
    else:
        account = study.import_history(given.history, distinct=distinct)
    _restore_states(study, given)
    return account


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
