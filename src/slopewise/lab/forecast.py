"""How long a test will take and what it will cost, told by playing it many times through the code that runs live."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from slopewise.compiled.rng import derived
from slopewise.compiled.types import Floats, Ints
from slopewise.episode.decision import Request
from slopewise.episode.experiment import Experiment
from slopewise.episode.panel import alike, panel_of
from slopewise.episode.rehearsal import Rehearsal, random_counts
from slopewise.episode.state import fresh_state
from slopewise.episode.terms import EARN, Terms, checked_aim
from slopewise.model import checks
from slopewise.model.arms import Arms, checked_arms, checked_means, playable
from slopewise.model.errors import InputError, some
from slopewise.model.features import Features, checked_features
from slopewise.model.history import History
from slopewise.model.names import Name
from slopewise.model.payoffs import gaps
from slopewise.model.placing import matched
from slopewise.model.transfer import Typical
from slopewise.policies.auto import Auto
from slopewise.transfer.auto import AutoTransfer
from slopewise.transfer.placing import placed

SINGLY = 8  # after twice this many periods, an eighth of those so far are played as one
ENDED = 0.85  # the share of the runs after which the rest need not be played to their end


@dataclass(frozen=True)
class Forecast:
    """What `forecast` returns. A number of periods is infinite if it lies past the `horizon`. Print it for words.

    Attributes:
        periods: the median, until a winner is settled; one test in five takes under `low`, and one over `high`.
        stop: the median, until there is a winner or going on is no longer worth it.
        trials: those of `periods`.
        cost: the median of what is lost against the best arm until then, or until the horizon, in units of payoff.
        wrong: the share of the tests that settled on an arm other than the best.
    """

    periods: float
    low: float
    high: float
    stop: float
    trials: float
    cost: float
    wrong: float
    horizon: int
    aim: str

    def __str__(self) -> str:
        def said(periods: float) -> str:
            return f"{periods:,.0f}" if periods < math.inf else f"over {self.horizon:,}"

        winner = f"From the start, with the aim {self.aim!r}:\n"
        winner += f"A winner takes {said(self.periods)} period{'s' * (self.periods != 1)} in the median test"
        if self.periods < math.inf:
            winner += (
                f", or {self.trials:,.0f} trials. Three tests in five take from {said(self.low)} to {said(self.high)}"
            )
        if self.aim == EARN and not self.high < math.inf:
            winner += ". Earning starves the runner-up; the aim 'find', or a least share, proves a winner sooner"
        return (
            f"{winner}.\nStopping, with or without a winner, takes {said(self.stop)}; "
            "dated periods also wait for a week.\n"
            f"Worse arms cost about {self.cost:,.4g} until {'a winner' if self.periods < math.inf else 'the horizon'}, "
            f"in units of payoff. A wrong winner came in {self.wrong:.0%} of the tests played."
        )


def forecast(
    arms: Arms,
    batch: int,
    *,
    means: ArrayLike | Mapping[Name, float] | None = None,
    history: History | None = None,
    features: Features | None = None,
    aim: str = "earn",
    control: Name | None = None,
    min_share: float = 0,
    holdout: float = 0,
    horizon: int = 365,
    runs: int = 200,
    seed: int | None = None,
    progress: Callable[[float], object] | None = None,
) -> Forecast:
    """Play a test in periods of `batch` trials, with a look after each.

    The true `means` are a guess. Without them, each run draws its own from what `history` expects of these arms.
    The test itself learns from `history` either way. Gaussian rewards need a variance, on the arms or from it.
    """
    arms = playable(checked_arms(arms))
    batch = checks.whole(batch, "batch", 1)
    horizon = checks.whole(horizon, "horizon", 1, 100_000)
    runs = checks.whole(runs, "runs", 1, 10_000)
    seed = checks.entropy(seed)
    terms = Terms(checked_aim(aim), None if control is None else arms.position(control))
    transfer = placed(AutoTransfer(bounds=False)(matched(history, arms)), arms, checked_features(features))
    variance = arms.variance or (transfer.part(Typical) or Typical()).variance
    if arms.family == "gaussian" and not variance:
        raise InputError("a forecast of Gaussian rewards needs their `variance`, or a `history` that shows it")
    if len(arms) < 2:
        raise InputError("a forecast needs two arms or more")

    state = fresh_state(len(arms))
    tests = [Experiment(arms, Auto(), transfer, state, derived(seed, run), terms=terms) for run in range(runs)]
    rng = np.random.default_rng(seed)
    truths = _truths(tests[0], means, runs, rng)
    endings = _Endings(runs)
    groups = list(alike(tests))
    for done, places in enumerate(groups):
        rehearsal = Rehearsal([tests[place] for place in places], Request(min_share=min_share, holdout=holdout))
        for share in endings.play(rehearsal, np.array(places), truths, variance, batch, horizon, rng):
            if progress:
                progress((done + share) / len(groups))
    low, middle, high = np.sort(endings.winners)[[runs // 5, runs // 2, runs * 4 // 5]].tolist()
    return Forecast(
        periods=middle,
        low=low,
        high=high,
        stop=float(np.sort(endings.stops)[runs // 2]),
        trials=middle * batch,
        cost=float(np.median(endings.costs)),
        wrong=float(endings.is_wrong.mean()),
        horizon=horizon,
        aim=terms.aim,
    )


class _Endings:
    """How each run ended."""

    def __init__(self, runs: int) -> None:
        self.winners = np.full(runs, math.inf)  # the periods until a winner
        self.stops = np.full(runs, math.inf)  # and until any end
        self.costs = np.zeros(runs)
        self.is_wrong = np.zeros(runs, np.bool_)

    def play(
        self,
        rehearsal: Rehearsal,
        going: Ints,
        truths: Floats,
        variance: float,
        batch: int,
        horizon: int,
        rng: np.random.Generator,
    ) -> Iterator[float]:
        """Play the runs at the positions `going`, and yield the share of the work that is done after each look."""
        arms = rehearsal.runs[0].arms
        losses = gaps(arms, truths)
        runs = len(going)
        played = 0
        while len(going) > (1 - ENDED) * runs and played < horizon:
            periods = min(max(played // SINGLY, 1), horizon - played)
            played += periods
            trials = rehearsal.split(np.full(len(going), periods * batch))
            rehearsal.report(random_counts(arms.family, trials, truths[going], variance, rng))
            self.costs[going] += (trials * losses[going]).sum(axis=1)

            verdicts, best = rehearsal.verdicts()
            midway = played - (periods - 1) // 2
            stopped = going[verdicts.wins | verdicts.stops]
            self.stops[stopped] = np.minimum(self.stops[stopped], midway)
            self.winners[going[verdicts.wins]] = midway
            self.is_wrong[going] = verdicts.wins & (losses[going, best] > 0)
            rehearsal.keep(~verdicts.wins)
            going = going[~verdicts.wins]
            yield max(min((1 - len(going) / runs) / ENDED, 1.0), math.log(played + 1) / math.log(horizon + 1))


def _truths(
    test: Experiment, means: ArrayLike | Mapping[Name, float] | None, runs: int, rng: np.random.Generator
) -> Floats:
    """Return `(runs, K)` true means: the ones that were given, or else draws from what history expects."""
    if isinstance(means, Mapping):
        if lacking := [name for name in test.arms.names if name not in means]:
            raise InputError(f"`means` has none for {some(lacking)}")
        means = [means[name] for name in sorted(means, key=test.arms.position)]
    if means is not None:
        return np.tile(checked_means(test.arms, means, 1), (runs, 1))
    belief = panel_of([test]).belief
    if not belief.has_history:
        raise InputError("a forecast needs a guess at the `means`, or a `history` that tells something of these arms")
    return np.resize(rng.permutation(belief.draws()[0].T), (runs, len(test.arms)))
