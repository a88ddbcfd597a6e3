"""What the learners have in common."""

import math
from collections.abc import Iterator, Mapping, Set
from dataclasses import replace
from typing import ClassVar

import numpy as np

from slopewise.compiled.blas import one_thread
from slopewise.compiled.types import Floats, Ints
from slopewise.model.arms import MOST_COMPARED, Arms, playable
from slopewise.model.checks import Configured
from slopewise.model.errors import InputError
from slopewise.model.history import History, checked_history, distinct_arms, ordinary_part, randomised_part, trusted
from slopewise.model.transfer import Bounds, CurvePrior, Part, PeriodEffects, Transfer, noting
from slopewise.model.wording import counted
from slopewise.search.past import surfaces_of
from slopewise.transfer.ladders import in_one_frame
from slopewise.transfer.levelling import levelled, shared_effects
from slopewise.transfer.sales import learn_from_sales
from slopewise.transfer.windows import widest, window


class Learner(metaclass=Configured):
    """A pure function from a History to a Transfer, with its options as fields."""

    method: ClassVar[str]
    gives: ClassVar[Set[type]] = frozenset({Bounds})  # the parts that it may learn
    needs_coords: ClassVar[bool] = False
    guides: ClassVar[bool] = False  # whether it also learns the past surfaces that guide a search
    fitted: ClassVar[bool] = True  # whether it reads a window of episodes, and is refitted on a schedule

    def __call__(self, history: History) -> Transfer:
        """Learn from past episodes, leaving out those whose traffic is in doubt.

        Args:
            history: the past episodes.

        Returns:
            What the next episode inherits.

        Raises:
            InputError: the method needs coordinates, and the arms have only names.
        """
        episode_count = len(checked_history(history))
        history = trusted(history)
        space = history.space
        lengths = history.lengths
        if self.needs_coords and not space.axes:
            raise InputError(f"the {self.method!r} method learns a slope, which needs coordinates; try 'pairwise'")
        doubt_notes = []
        if len(history) < episode_count:
            doubt_notes.append(
                f"This leaves out {counted(episode_count - len(history), 'episode')} whose traffic is in doubt."
            )
        if not lengths.any():
            return Transfer(
                self.method, notes=("There is no history to learn from yet.", *doubt_notes), arms=history.listed
            )
        may_be_searched = space.family == "gaussian" and bool(space.axes or space.variance == 0)
        may_be_searched |= space.family == "bernoulli" and len(space.axes) > 1
        surfaces = []
        if self.guides and may_be_searched:
            surfaces.append(surfaces_of(history))
        if surfaces and (space.variance == 0 or widest(history) > MOST_COMPARED):
            note = f"Learned from {counted(len(surfaces[0].episodes), 'past episode')}: where their best arms lay."
            return Transfer(self.method, notes=(note, *doubt_notes), learned=tuple(surfaces), space=space)
        if self.method != "none":
            playable(max(distinct_arms(history), key=len))
        with one_thread():
            history, frame = in_one_frame(history)
            transfer = self._learn_from_periods(history)
        if frame is not None:
            transfer = replace(transfer, details={**transfer.details, "prices_relative_to": frame})
        learned = (*transfer.learned, *surfaces)
        return noting(
            replace(transfer, arms=transfer.arms or history.listed, space=space, learned=learned), *doubt_notes
        )

    def _learn_from_periods(self, recorded: History) -> Transfer:
        """Learn from the randomised trials. A prior also learns what periods were like, and what sales are worth."""
        tests = randomised_part(recorded)
        if tests is recorded:
            sales = recorded[:0]
        else:
            sales = ordinary_part(recorded)
        if self.fitted:
            rows = window(widest(tests), tests.lengths)
        else:
            rows = np.flatnonzero(tests.lengths)
        effect_rows = rows
        if len(sales):
            effect_rows = np.union1d(rows, window(widest(recorded), recorded.lengths))
        effects = shared_effects(_subset(recorded, effect_rows))
        is_prior = CurvePrior in self.gives
        parts: list[Part] = []
        if effects and is_prior:
            parts.append(PeriodEffects(effects))
        if not len(rows):
            note = "There are no randomised trials to learn from yet; ordinary sales alone prove nothing."
            return Transfer(self.method, notes=(note,), learned=tuple(parts))
        levelled_tests = levelled(_subset(tests, rows), effects)
        if is_prior:
            transfer = self._learn_beside_sales(levelled_tests, sales, effects)
        else:
            transfer = self._learn(levelled_tests)
        count = np.count_nonzero(tests.lengths)
        if len(rows) < count:
            transfer = noting(transfer, f"It rests on the latest {len(rows):,} of {count:,} episodes that tell most.")
        return replace(transfer, learned=(*transfer.learned, *parts))

    def _learn_beside_sales(self, tests: History, sales: History, effects: Mapping[str, float]) -> Transfer:
        """Learn what ordinary sales are worth, and then a prior from what they do not explain."""
        tests, sales_prior = learn_from_sales(tests, sales, effects)
        transfer = self._learn(tests)
        if sales_prior is None or CurvePrior not in transfer.parts:
            return transfer
        note = (
            f"An episode's own ordinary sales are a hint, of which {sales_prior.weight:.0%} is expected to come true."
        )
        details = {**transfer.details, "sales_weight": sales_prior.weight}
        return noting(replace(transfer, learned=(*transfer.learned, sales_prior), details=details), note)

    def _learn(self, history: History) -> Transfer:
        """Learn from a history of one episode or more, none of them empty, with the periods' effects removed."""
        raise NotImplementedError


def _subset(history: History, rows: Ints) -> History:
    """Return the episodes at these sorted, distinct rows; the same object if that is all of them."""
    if len(rows) == len(history):
        return history
    return history[rows]


def rank_from_top(beta: float, count: int) -> int:
    """⌈β M⌉, at least 1. The nudge keeps 0.1 × 30 from rounding up to 4."""
    return max(math.ceil(beta * count - 1e-9), 1)


def upper_quantile(values: Floats, beta: float) -> float:
    """The ⌈β M⌉-th largest of M values; infinite if there are none."""
    if not len(values):
        return math.inf
    return float(np.sort(values)[-rank_from_top(beta, len(values))])


def comparable_rows(history: History) -> Ints:
    """The positions of the episodes that tried two arms or more."""
    counts, starts = history.cells
    tried_before = np.append(0, np.cumsum(counts[0] > 0))
    arms_tried = np.diff(tried_before[starts])
    return np.flatnonzero(arms_tried > 1)


def comparable(history: History) -> History:
    """The episodes that tried two arms or more, and so say something of a slope."""
    return history[comparable_rows(history)]


def runs_of_arms(history: History) -> Iterator[tuple[Arms, slice]]:
    """Yield the arms and the rows of each run of consecutive episodes that have the same arms."""
    first = 0
    for last, past in enumerate(history.pasts, 1):
        if last == len(history) or history.pasts[last].arms is not past.arms:
            yield past.arms, slice(first, last)
            first = last
