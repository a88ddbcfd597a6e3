"""How long a test will take and what it will cost, told by playing it many times through the code that runs live."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from slopewise.beliefs.belief import DRAWS
from slopewise.compiled.rng import derived
from slopewise.compiled.types import Floats
from slopewise.episode.core import EpisodeCore
from slopewise.episode.decision import Request
from slopewise.episode.state import fresh_state
from slopewise.episode.terms import EARN, Terms, checked_aim
from slopewise.episode.verdict import GO_ON, WINS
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
    arms, batch = playable(checked_arms(arms)), checks.whole(batch, "batch", 1)
    horizon, runs, word = (
        checks.whole(horizon, "horizon", 1, 100_000),
        checks.whole(runs, "runs", 1, 10_000),
        checks.entropy(seed),
    )
    terms = Terms(checked_aim(aim), None if control is None else arms.position(control))
    transfer = placed(AutoTransfer(bounds=False)(matched(history, arms)), arms, checked_features(features))
    cores = [
        EpisodeCore(arms, Auto(), transfer, fresh_state(len(arms)), derived(word, run), terms=terms)
        for run in range(runs)
    ]
    variance = arms.variance or (transfer.part(Typical) or Typical()).variance
    if arms.family == "gaussian" and not variance:
        raise InputError("a forecast of Gaussian rewards needs their `variance`, or a `history` that shows it")
    if len(arms) < 2:
        raise InputError("a forecast needs two arms or more")
    rng, truths = np.random.default_rng(word), _truths(cores[0], means, runs)
    losses, going, played = gaps(arms, truths), list(range(runs)), 0
    ends, stops, costs, wrong = np.full(runs, math.inf), np.full(runs, math.inf), np.zeros(runs), 0
    while len(going) > (1 - ENDED) * runs and played < horizon:
        periods = min(max(played // SINGLY, 1), horizon - played)
        played += periods
        for run in going:
            core = cores[run]
            core.state.expect(decision := core.split(Request(periods * batch, min_share, None, holdout), None, False))
            for arm in np.flatnonzero(decision.trials).tolist():
                core.record(
                    arm, _outcome(arms.family, int(decision.trials[arm]), truths[run, arm], variance, rng), played
                )
            costs[run] += decision.trials @ losses[run]
            if (verdict := core.verdict(core.offered)).outcome != GO_ON:
                stops[run] = min(stops[run], played - (periods - 1) // 2)
            if verdict.outcome == WINS:
                ends[run], wrong = played - (periods - 1) // 2, wrong + bool(losses[run, verdict.best] > 0)
        going = [run for run in going if ends[run] == math.inf]
        if progress:
            progress(max(min((1 - len(going) / runs) / ENDED, 1.0), math.log(played + 1) / math.log(horizon + 1)))
    low, middle, high = np.sort(ends)[[runs // 5, runs // 2, runs * 4 // 5]].tolist()
    return Forecast(
        middle,
        low,
        high,
        float(np.sort(stops)[runs // 2]),
        middle * batch,
        float(np.median(costs)),
        wrong / runs,
        horizon,
        terms.aim,
    )


def _truths(core: EpisodeCore, means: ArrayLike | Mapping[Name, float] | None, runs: int) -> Floats:
    """`(runs, K)`."""
    if isinstance(means, Mapping):
        if lacking := [name for name in core.arms.names if name not in means]:
            raise InputError(f"`means` has none for {some(lacking)}")
        means = [means[name] for name in sorted(means, key=core.arms.position)]
    if means is not None:
        return np.tile(checked_means(core.arms, means, 1), (runs, 1))
    if not core.belief().has_history:
        raise InputError("a forecast needs a guess at the `means`, or a `history` that tells something of these arms")
    return np.resize(np.ascontiguousarray(core.belief().draws(min(runs, DRAWS))), (runs, len(core.arms)))


def _outcome(
    family: str, trials: int, mean: float, variance: float, rng: np.random.Generator
) -> tuple[float, float, float]:
    if family == "bernoulli":
        return float(trials), float(rng.binomial(trials, mean)), 0.0
    if family == "gaussian":
        return (
            float(trials),
            rng.normal(trials * mean, math.sqrt(trials * variance)),
            variance * rng.gamma((trials - 1) / 2, 2),
        )
    total = rng.poisson(trials * mean) if family == "poisson" else rng.gamma(trials, mean)
    return float(trials), float(total), (trials - 1) * (mean if family == "poisson" else mean**2)
