"""Finished episodes, the transfer that is kept up from them, and when to learn it again."""

from collections.abc import Callable, Mapping, Sequence
from itertools import islice

import numpy as np

from slopewise.episode.outcomes import add_outcome
from slopewise.model.arms import Arms
from slopewise.model.errors import unknown
from slopewise.model.history import History, Past, history_of
from slopewise.model.names import AnyName, Name
from slopewise.model.outcomes import Outcome
from slopewise.model.transfer import Transfer
from slopewise.transfer.base import Learner
from slopewise.transfer.registry import Source, apply
from slopewise.transfer.windows import window

# Fitting sooner, and to fewer episodes, follows a drifting world better; it takes more time, and is noisier.
REFIT_GROWTH = 0.1  # a fit is renewed when history has grown by this share...
LONGEST_WAIT = 24  # ...or by this many episodes
SPAN = 200  # whole episodes that such a fit reads


class Memory:
    """Finished episodes by name, and the transfer that was last learned from them.

    Args:
        history: the episodes to start from.
        source: a fixed transfer, or a learner of one.
        transfer: what was already learned from `history`; by default it is learned now.
        keep: how many of the latest episodes stay; by default all.
        longest_wait: the most episodes that may be added between two fits.
    """

    def __init__(
        self,
        history: History,
        source: Source,
        transfer: Transfer | None = None,
        keep: int | None = None,
        longest_wait: int = LONGEST_WAIT,
    ) -> None:
        self.space = history.space
        self.source = source
        self.keep = keep
        self.longest_wait = longest_wait
        self.listed = history.listed
        self.rows: dict[AnyName, Past] = dict(zip(history.episodes, history.pasts, strict=True))
        self._lengths: dict[AnyName, float] = dict(zip(self.rows, history.lengths.tolist(), strict=True))
        self.finished = len(history)  # episodes ever added
        self.unlearned = 0.0  # episodes changed since the last fit
        if transfer is None:
            transfer = apply(source, history)
        self.transfer = transfer

    def history(self, names: list[AnyName] | None = None) -> History:
        """Return these episodes as a History; by default all that are kept."""
        if names is None:
            names = list(self.rows)
        return history_of(self.space, names, [self.rows[name] for name in names], self.listed)

    def next_name(self) -> int:
        name = self.finished
        while name in self.rows:
            name += 1
        return name

    def add(self, episodes: Sequence[Past], urgent: Callable[[], bool] = lambda: False) -> None:
        """Keep these episodes, and learn again if that is due; `urgent` says whether the transfer failed them."""
        before = self.finished, self.unlearned, self.listed
        for past in episodes:
            name = self.next_name()
            length = float(past.counts[0].sum())
            self.rows[name] = past
            self._lengths[name] = length
            if past.arms != self.listed:
                self.listed = None
            self.finished += 1
            if length > 0:
                self.unlearned += 1
        try:
            self._refit_if_due(urgent)
        except BaseException:
            self.finished, self.unlearned, self.listed = before
            for _ in episodes:
                del self._lengths[self.rows.popitem()[0]]
            raise
        if self.keep:
            excess = max(len(self.rows) - self.keep, 0)
            for name in list(islice(self.rows, excess)):
                del self.rows[name], self._lengths[name]

    def past(self, name: Name) -> Past:
        try:
            return self.rows[name]
        except (KeyError, TypeError):
            raise unknown("episode", name, [*self.rows, self.next_name()]) from None

    def amend(
        self, name: Name, arms: Arms, arm: int, outcome: Outcome, period: AnyName, metrics: Mapping[str, float]
    ) -> None:
        """Add an outcome to a finished episode, whose `arms` may have grown. It is learned from at the next fit."""
        old = self.rows[name]  # which a History may share
        past = old.over(arms, [*range(len(old.arms)), *[-1] * (len(arms) - len(old.arms))])
        add_outcome(arms, past.counts, past.log, arm=arm, outcome=outcome, period=period)
        seen_in = past.log.open if period is None else period
        past.log.see(seen_in, arm, outcome[0], live=True)
        past.log.measure(period, arm, outcome[0], metrics)
        self.rows[name] = past
        self._lengths[name] += outcome[0]
        if arms is not old.arms:
            self.listed = None
        self.unlearned += max(outcome[0], 1) / max(self._lengths[name], 1.0)

    def _refit_if_due(self, urgent: Callable[[], bool]) -> None:
        """Learn again if enough has changed since the last fit, or if anything has and that is `urgent`."""
        if isinstance(self.source, Transfer):
            return
        fitted = isinstance(self.source, Learner) and self.source.fitted
        wait = 0.0
        if fitted:
            wait = min(REFIT_GROWTH * self.finished, self.longest_wait)
        if self.unlearned > 0 and (self.unlearned >= wait or urgent()):
            names = list(self.rows)
            if fitted:
                lengths = np.fromiter(self._lengths.values(), float)
                arm_count = len(self.rows[names[-1]].arms)
                names = [names[row] for row in window(arm_count, lengths, SPAN)]
            self.transfer = apply(self.source, self.history(names))
            self.unlearned = 0.0
