"""What the learners have in common."""

import math
from typing import ClassVar

import numpy as np

from slopewise.model.blas import one_thread
from slopewise.model.checks import Configured
from slopewise.model.errors import InputError
from slopewise.model.history import History
from slopewise.model.transfer import Transfer
from slopewise.model.types import Floats, Ints

WINDOW = 200  # episodes that a fitted learner reads


class Learner(metaclass=Configured):
    """A pure function from a History to a Transfer, with its options as fields."""

    method: ClassVar[str]
    gives_prior: ClassVar[bool] = False
    gives_bounds: ClassVar[bool] = True
    needs_coords: ClassVar[bool] = False
    fitted: ClassVar[bool] = True  # it reads a window, and is applied again on a schedule

    def __call__(self, history: History) -> Transfer:
        if not isinstance(history, History):
            raise InputError(f"history must be a History, not a {type(history).__name__}")
        if self.needs_coords and history.arms.points is None:
            raise InputError(f"the {self.method!r} method learns a slope, which needs coordinates; try 'pairwise'")
        rows = np.flatnonzero(history.trials.any(axis=1))
        if not len(rows):
            return Transfer(self.method, arms=history.arms, notes=("There is no history to learn from yet.",))
        with one_thread():
            transfer = self._learn(history[rows[-WINDOW:] if self.fitted else rows])
        if self.fitted and len(rows) > WINDOW:
            return transfer._noting(f"It rests on the latest {WINDOW} of {len(rows):,} episodes.")
        return transfer

    def _learn(self, history: History) -> Transfer:
        """`history` has at least one episode, and none that is empty."""
        raise NotImplementedError


def rank_from_top(beta: float, count: int) -> int:
    """⌈β M⌉, at least 1. The nudge keeps 0.1 × 30 from rounding up to 4."""
    return max(math.ceil(beta * count - 1e-9), 1)


def upper_quantile(values: Floats, beta: float) -> float:
    """The ⌈β M⌉-th largest of M values; infinite if there are none."""
    return float(np.sort(values)[-rank_from_top(beta, len(values))]) if len(values) else math.inf


def comparable_rows(history: History) -> Ints:
    """The positions of the episodes that tried two arms or more."""
    return np.flatnonzero((history.trials > 0).sum(axis=1) > 1)


def comparable(history: History) -> History:
    """The episodes that tried two arms or more, and so say something of a slope."""
    return history[comparable_rows(history)]
