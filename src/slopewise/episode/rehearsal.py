"""Playing runs of an episode in batches, against known means, through the code that runs live.

A forecast, a backtest, a simulation with batches and the check of a transfer all play through a Rehearsal.
"""

from collections import deque
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from slopewise.compiled.rng import derived
from slopewise.compiled.types import Bools, Floats, Ints
from slopewise.episode.decision import Request
from slopewise.episode.experiment import Experiment
from slopewise.episode.keeping import best_of
from slopewise.episode.panel import Panel
from slopewise.episode.safeguards import room_of, withdraw
from slopewise.episode.splitting import share_out
from slopewise.episode.switchbacks import LOTS, drawn_arms
from slopewise.inference.counts import Counts, plain_counts
from slopewise.inference.verdict import Contest, Verdicts, judge
from slopewise.model.counts import BATCHES_OF_PATIENCE, PATIENCE, still_pending
from slopewise.model.designs import Design
from slopewise.model.periods import PeriodLog, log_of, unnamed
from slopewise.model.pooling import between
from slopewise.policies.splits.sharing import Sharing


class Rehearsal:
    """Runs that take their batches together. Each batch is a period.

    Args:
        runs: fresh experiments that can share a panel. Their states are not changed.
        request: the safeguards of every split.
        delay: the batches that are split before one's outcomes are in.
    """

    def __init__(self, runs: Sequence[Experiment], request: Request = Request(), delay: int = 0) -> None:  # noqa: B008
        self.runs = list(runs)
        self.whole = np.zeros((len(runs), 3, len(runs[0].arms)))  # (E, 3, K) of the outcomes that are in
        self._request = request
        self._delay = delay
        self._periods = np.zeros((3, len(runs), len(runs[0].arms), 0))
        self._waiting: deque[Floats] = deque()
        self._pending = np.zeros_like(self.whole[:, 0])
        self._patience = np.full((len(runs), 1), PATIENCE)
        self._splits = 0
        self._panel: Panel | None = None

    def split(self, sizes: Ints) -> Ints:
        """Return `(E, K)` each run's split of its next `sizes` trials, which are then pending."""
        room = room_of(self.runs, sizes, self._request, None)
        withdraw(room, np.zeros(room.most.shape), self.panel())
        seeds = np.array([derived(run.seed, self._splits) for run in self.runs], np.uint64)
        sharing = Sharing(room.sizes, room.least, room.most, self._pending, seeds)
        share_out(self.panel(), self.runs[0].policy, self.runs[0].terms.aim, sharing)
        self._splits += 1
        trials = sharing.trials
        if self._request.switchback:
            drawn = drawn_arms(trials / LOTS, seeds)
            trials = sizes[:, None] * (np.arange(trials.shape[1]) == drawn[:, None])
        self._pending = self._pending + trials
        self._patience = np.maximum(self._patience, BATCHES_OF_PATIENCE * sizes[:, None])
        return trials

    def report(self, counts: Floats, is_last: bool = False) -> None:
        """Take the `(E, 3, K)` outcomes of the latest split. They count after the delay, or at once after the last."""
        self._waiting.append(counts)
        delay = 0 if is_last else self._delay
        while len(self._waiting) > delay:
            arrived = self._waiting.popleft()
            self.whole[:, 2] += between(self.whole[:, 0], self.whole[:, 1], arrived[:, 0], arrived[:, 1])
            self.whole += arrived
            self._periods = np.concatenate([self._periods, arrived.swapaxes(0, 1)[..., None]], axis=3)
            self._pending = still_pending(self._pending, arrived[:, 0], self._patience)
            self._panel = None

    def verdicts(self) -> tuple[Verdicts, Ints]:
        """Return each run's verdict as it stands, and its best arm."""
        panel = self.panel()
        offered = np.array([run.offered for run in self.runs])
        no_limits = np.zeros(offered.shape)
        never = np.zeros(len(offered), np.bool_)
        best = best_of(self.runs, panel, offered, no_limits)
        contest = Contest(
            gains=panel.gains,
            rivals=offered,
            withdrawn=np.zeros_like(offered),
            best=best,
            breaking=no_limits[:, 0],
            has_barred=never,
            is_alarmed=never,
            is_too_soon=never,
        )
        return judge(panel.own_belief, panel.likelihood, contest, panel.own_belief.draws()), best

    def keep(self, goes_on: Bools) -> None:
        """Keep the runs where `goes_on` is true, and drop the others."""
        if goes_on.all():
            return
        self.runs = [run for run, is_kept in zip(self.runs, goes_on.tolist(), strict=True) if is_kept]
        self.whole = self.whole[goes_on]
        self._periods = self._periods[:, goes_on]
        self._waiting = deque(counts[goes_on] for counts in self._waiting)
        self._pending = self._pending[goes_on]
        self._patience = self._patience[goes_on]
        self._panel = None

    def logs(self) -> list[PeriodLog]:
        """Return each run's periods."""
        names = [unnamed(plan) for plan in range(1, self._periods.shape[3] + 1)]
        logs = [log_of(names, counts.copy()) for counts in self._periods.transpose(1, 3, 0, 2)]
        design = Design.SWITCHBACK if self._request.switchback else Design.SPLIT
        designs = dict.fromkeys(names, design)
        return [replace(log, designs=designs) for log in logs]

    def panel(self) -> Panel:
        if self._panel is None:
            lists = [run.arms for run in self.runs]
            self._panel = Panel(lists, [run.transfer for run in self.runs], self.whole, self._counts)
        return self._panel

    def _counts(self) -> Counts:
        trials, totals, scatter = self._periods
        if not trials.size:
            return plain_counts(self.whole)
        weights = np.ones((len(trials), trials.shape[2]))
        is_switchback = np.full(weights.shape, bool(self._request.switchback))
        return Counts(
            trials,
            totals,
            scatter,
            weights=weights,
            shared_effects=np.zeros_like(weights),
            is_switchback=is_switchback,
            has_periods=True,
        )


def random_counts(family: str, trials: Ints, means: Floats, variance: float, rng: np.random.Generator) -> Floats:
    """Return `(E, 3, K)` the counts of so many trials of each arm. `variance` is that of a Gaussian reward."""
    repeats = np.maximum(trials - 1, 0)
    if family == "bernoulli":
        totals = rng.binomial(trials, means) * 1.0
        scatter = np.zeros_like(totals)
    elif family == "gaussian":
        totals = rng.normal(trials * means, np.sqrt(trials * variance))
        scatter = variance * rng.gamma(repeats / 2, 2)
    elif family == "poisson":
        totals = rng.poisson(trials * means) * 1.0
        scatter = repeats * means
    else:
        totals = rng.gamma(trials, means)
        scatter = repeats * means**2
    return np.stack([trials, totals, scatter], axis=1)
