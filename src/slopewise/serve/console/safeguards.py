"""A plan that the console makes stands in for the server's own, so it gets the server's safeguards."""

from collections.abc import Mapping
from typing import Any

from slopewise import Settings, Study
from slopewise.model.names import AnyName
from slopewise.study import Schedule


def safeguard(
    study: Study, schedule: Schedule, described: Mapping[AnyName, Settings], **typed: float | None
) -> dict[str, Any]:
    """Add the schedule's safeguards to each episode's settings. Returns those that were typed, for the plan."""
    for revision, settings in zip(study.revisions(described), described.values(), strict=True):
        settings.update(schedule.safeguards_for(revision))
    holdout = typed.get("holdout")
    if holdout is None:
        return typed
    return typed | {"holdout": max(holdout, schedule.holdout)}
