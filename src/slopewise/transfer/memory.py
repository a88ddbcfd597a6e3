"""Finished episodes, and the transfer that is kept up from them."""

import numpy as np

from slopewise.model.errors import unknown
from slopewise.model.history import History, between, from_scatter, scatter_of
from slopewise.model.transfer import Transfer
from slopewise.model.types import AnyName, Floats, Name
from slopewise.transfer.base import WINDOW, Learner
from slopewise.transfer.registry import Source, apply

REFIT_GROWTH, LONGEST_WAIT = 0.15, 24  # a fit is renewed when history has grown by this share, or this many


class Memory:
    """Adding an episode costs the same however many there are."""

    def __init__(self, history: History, source: Source, transfer: Transfer | None = None) -> None:
        self.arms, self.source = history.arms, source
        self.rows: dict[AnyName, Floats] = dict(  # trials, totals and scatter
            zip(history.episodes, np.stack([history.trials, history.totals, scatter_of(history)], axis=1), strict=True)
        )
        self._telling = [name for name, row in self.rows.items() if row[0].any()]
        self.unlearned = 0.0  # episodes' worth of news since the last fit
        self.transfer = apply(source, history, self.arms) if transfer is None else transfer

    def history(self, names: list[AnyName] | None = None) -> History:
        names = list(self.rows) if names is None else names
        table = np.array([self.rows[name] for name in names]).reshape(len(names), 3, len(self.arms))
        return from_scatter(self.arms, table[:, 0], table[:, 1], table[:, 2], names)

    def next_name(self) -> int:
        name = len(self.rows)
        while name in self.rows:
            name += 1
        return name

    def add(self, name: Name, row: Floats, *, urgent: bool = False) -> None:
        """Keep an episode, and learn again if that is due; `urgent` says that the transfer failed it."""
        telling = bool(row[0].any())
        self.rows[name] = row
        self._telling += [name] * telling
        try:
            self._renew(self.unlearned + telling, urgent)
        except BaseException:
            del self.rows[name], self._telling[len(self._telling) - telling :]
            raise

    def amend(self, name: Name, arm: int, trials: float, total: float, scatter: float) -> None:
        """Add a late outcome. It is learned from at the next fit."""
        try:
            row = self.rows[name]
        except (KeyError, TypeError):
            raise unknown("episode", name, [*self.rows, self.next_name()]) from None
        if trials and not row[0].any():
            self._telling.append(name)
        row[:, arm] += trials, total, scatter + between(row[0, arm], row[1, arm], trials, total)
        self.unlearned += trials / max(row[0].sum(), self.transfer._horizon, 1.0)

    def _renew(self, unlearned: float, urgent: bool) -> None:
        fitted = isinstance(self.source, Learner) and self.source.fitted
        wait = min(REFIT_GROWTH * len(self._telling), LONGEST_WAIT) if fitted else 0
        if unlearned > 0 and (urgent or unlearned >= wait) and not isinstance(self.source, Transfer):
            self.transfer = apply(self.source, self.history(self._telling[-WINDOW:] if fitted else None), self.arms)
            unlearned = 0.0
        self.unlearned = unlearned
