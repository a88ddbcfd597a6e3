"""What the learners have in common."""

import math
from collections.abc import Iterator, Set
from dataclasses import replace
from typing import ClassVar

import numpy as np

from slopewise.compiled.blas import one_thread
from slopewise.compiled.types import Floats, Ints
from slopewise.inference.basis import RANK
from slopewise.model.arms import MOST_COMPARED, Arms, playable
from slopewise.model.checks import Configured
from slopewise.model.errors import InputError
from slopewise.model.history import History, checked_history, distinct_arms, trusted
from slopewise.model.transfer import Bounds, CurvePrior, PeriodEffects, Transfer, noting
from slopewise.model.wording import counted
from slopewise.transfer.levelling import levelled
from slopewise.transfer.surfaces import surfaces_of

# A larger fit knows the usual curve better, and takes longer.
LEAST_ROOM, WORK = 200, 900_000  # episodes in any fit; and, where that allows more, multiplications in a pass


class Learner(metaclass=Configured):
    """A pure function from a History to a Transfer, with its options as fields."""

    method: ClassVar[str]
    gives: ClassVar[Set[type]] = frozenset({Bounds})  # the parts that it may learn
    needs_coords: ClassVar[bool] = False
    guides: ClassVar[bool] = False  # whether it also gives a search what that learns from
    fitted: ClassVar[bool] = True  # it reads a window, and is applied again on a schedule

    def __call__(self, history: History) -> Transfer:
        everyone, history = len(checked_history(history)), trusted(history)
        space, lengths = history.space, history.lengths
        if self.needs_coords and not space.axes:
            raise InputError(f"the {self.method!r} method learns a slope, which needs coordinates; try 'pairwise'")
        doubted = [f"This leaves out {counted(everyone - len(history), 'episode')} whose traffic is in doubt."] * (
            len(history) < everyone
        )
        if not lengths.any():
            return Transfer(
                self.method, notes=("There is no history to learn from yet.", *doubted), arms=history.listed
            )
        surfaces = (
            [surfaces_of(history)]
            if self.guides and space.family == "gaussian" and (space.axes or space.variance == 0)
            else []
        )
        if surfaces and (space.variance == 0 or widest(history) > MOST_COMPARED):
            note = f"Learned from {counted(len(surfaces[0].episodes), 'past episode')}: where their best arms lay."
            return Transfer(self.method, notes=(note, *doubted), learned=tuple(surfaces), space=space)
        if self.method != "none":
            playable(max(distinct_arms(history), key=len))
        rows = window(widest(history), lengths) if self.fitted else np.flatnonzero(lengths)
        with one_thread():
            level, effects = levelled(history if len(rows) == len(history) else history[rows])
            transfer = self._learn(level)
        learned = (*transfer.learned, *surfaces, *[PeriodEffects(effects)] * bool(effects and CurvePrior in self.gives))
        transfer = noting(
            replace(transfer, arms=transfer.arms or history.listed, space=space, learned=learned), *doubted
        )
        if len(rows) < (count := np.count_nonzero(lengths)):
            return noting(transfer, f"It rests on the latest {len(rows):,} of {count:,} episodes that tell most.")
        return transfer

    def _learn(self, history: History) -> Transfer:
        """`history` has at least one episode, none that is empty, and no periods' effects."""
        raise NotImplementedError


def usual_length(lengths: Ints | Floats) -> float:
    """The length of the episode that the median trial belongs to, which barely started ones do not move."""
    ordered = np.sort(lengths)
    sums = ordered.cumsum(dtype=float)
    return float(ordered[sums.searchsorted(sums[-1] / 2)])


def information(lengths: Ints | Floats) -> Floats:
    """How much each episode tells, from 0 to 1, which half of the usual length reaches."""
    return np.minimum(lengths / max(usual_length(lengths) / 2, 1), 1)


def widest(history: History) -> int:
    """The most arms that an episode has."""
    return int(np.diff(history.cells[1]).max())


def window(arms: int, lengths: Ints | Floats, span: float = math.inf) -> Ints:
    """The rows to fit: the latest that tell as much as `span` whole episodes, thinned to what a fit can hold."""
    rank = min(arms, RANK)
    room = max(LEAST_ROOM, WORK // (rank * (rank + arms)))
    if len(lengths) <= min(span, room):
        return np.flatnonzero(lengths)
    told = information(lengths)
    rows = np.flatnonzero((told > 0) & (told[::-1].cumsum()[::-1] <= min(span, room)))
    return np.sort(rows[np.argsort(told[rows], kind="stable")[-room:]])


def rank_from_top(beta: float, count: int) -> int:
    """⌈β M⌉, at least 1. The nudge keeps 0.1 × 30 from rounding up to 4."""
    return max(math.ceil(beta * count - 1e-9), 1)


def upper_quantile(values: Floats, beta: float) -> float:
    """The ⌈β M⌉-th largest of M values; infinite if there are none."""
    return float(np.sort(values)[-rank_from_top(beta, len(values))]) if len(values) else math.inf


def comparable_rows(history: History) -> Ints:
    """The positions of the episodes that tried two arms or more."""
    counts, starts = history.cells
    return np.flatnonzero(np.diff(np.append(0, np.cumsum(counts[0] > 0))[starts]) > 1)


def comparable(history: History) -> History:
    """The episodes that tried two arms or more, and so say something of a slope."""
    return history[comparable_rows(history)]


def runs_of_arms(history: History) -> Iterator[tuple[Arms, slice]]:
    """Each stretch of episodes that have the same arms."""
    first = 0
    for last, past in enumerate(history.pasts, 1):
        if last == len(history) or history.pasts[last].arms is not past.arms:
            yield past.arms, slice(first, last)
            first = last
