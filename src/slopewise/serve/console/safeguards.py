"""A plan that the console makes stands in for the server's own, so it gets the server's safeguards."""

from collections.abc import Mapping
from typing import Any

from slopewise.model.names import AnyName
from slopewise.study.managing import drafted
from slopewise.study.schedule import Schedule
from slopewise.study.study import Study


def safeguard(
    study: Study, schedule: Schedule, described: Mapping[AnyName, dict[str, Any]], **typed: float | None
) -> dict[str, Any]:
    """Add the schedule's safeguards to each episode's settings. Returns those that were typed, for the plan."""
    for row, settings in zip(drafted(study, described)[0], described.values(), strict=True):
        own, arms = row.state.guards, len(row.traits.allowed or row.arms)
        guards = schedule.guards(own, arms, row.traits.control is not None)
        settings |= {name: value for name, value in guards._asdict().items() if value != getattr(own, name)}
    holdout = typed.get("holdout")
    return typed if holdout is None else typed | {"holdout": max(holdout, schedule.holdout)}
