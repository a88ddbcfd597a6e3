"""Bringing price ladders into line where only some episodes have a control.

On a relative scale an episode's prices are shares of its control or, without one, of its highest price. Those are two
frames: the usual price is at 1 in the first, and may be anywhere in the second. A shop builds its ladders alike, so a
ladder of the rarer frame is slid along until its rungs best meet those of the other.
"""

from collections.abc import Iterable

import numpy as np

from slopewise.compiled.types import Floats
from slopewise.model.arms import Arms
from slopewise.model.history import History, distinct_arms, history_of
from slopewise.model.placing import with_reference

BY_CONTROL = "control"
BY_HIGHEST = "highest price"
RUNG_TOLERANCE = 0.02  # on the log scale, within which two rungs are the same but for rounding
WORTH_MOVING = 0.5  # further rungs that must meet, for a ladder to leave its own frame


def frame_of(arms: Arms) -> str | None:
    """Return what the arms are shares of; None unless they are prices on one relative axis."""
    if arms.reference is None or arms.coords is None or arms.coords.shape[1] > 1 or arms.coords.min() <= 0:
        return None
    if arms.is_placed_by_control:
        return BY_CONTROL
    return BY_HIGHEST


def in_one_frame(history: History) -> tuple[History, str | None]:
    """Return the history with all its ladders in the frame that most of them have, and that frame."""
    if not any(history.space.relative_axes):
        return history, None
    frames = {id(arms): frame_of(arms) for arms in distinct_arms(history)}
    episode_frames = [frames[id(past.arms)] for past in history.pasts]
    frame = max((BY_CONTROL, BY_HIGHEST), key=episode_frames.count)
    if frame not in episode_frames:
        return history, None
    if episode_frames.count(BY_CONTROL) == 0 or episode_frames.count(BY_HIGHEST) == 0:
        return history, frame
    rungs = rungs_among(site for arms in distinct_arms(history) if frames[id(arms)] == frame for site in arms.sites)
    moved = {id(arms): in_frame(arms, frame, rungs) for arms in distinct_arms(history)}
    pasts = [past._replace(arms=moved[id(past.arms)]) for past in history.pasts]
    return history_of(history.space, history.episodes, pasts), frame


def rungs_among(sites: Iterable[object]) -> Floats:
    """Return the logs of the distinct places of some arms."""
    places = np.ravel(np.array(list(sites)))
    return np.unique(np.log(places[places > 0]).round(3))


def in_frame(arms: Arms, frame: str, rungs: Floats) -> Arms:
    """Return the arms as shares of whichever of their prices makes most of them meet the `rungs` of that frame."""
    if frame_of(arms) in (None, frame):
        return arms
    assert arms.coords is not None
    assert arms.reference is not None
    references = np.append(arms.reference, arms.coords[:, 0])
    places = np.log(arms.coords[:, 0] / references[:, None])
    above = np.searchsorted(rungs, places).clip(max=len(rungs) - 1)
    distances = np.minimum(np.abs(rungs[above] - places), np.abs(rungs[(above - 1).clip(min=0)] - places))
    matches = np.exp(-np.square(distances / RUNG_TOLERANCE) / 2).sum(axis=1)
    matches[0] += WORTH_MOVING
    return with_reference(arms, references[[matches.argmax()]])
