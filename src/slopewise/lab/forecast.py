"""How long a test will take and what it will cost, from playing it many times through the code that runs live."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from slopewise.compiled.rng import derived
from slopewise.compiled.types import Floats, Ints
from slopewise.episode.decision import Request
from slopewise.episode.experiment import Experiment
from slopewise.episode.panel import alike, panel_of
from slopewise.episode.rehearsal import Rehearsal, random_counts
from slopewise.episode.state import fresh_state
from slopewise.episode.terms import EARN, WEEK, Terms, checked_aim
from slopewise.inference.counts import counts_by_period
from slopewise.inference.hints import shifted_means
from slopewise.inference.likelihood import likelihood_of
from slopewise.model import checks
from slopewise.model.arms import Arms, checked_arms, checked_means, family_code, playable
from slopewise.model.errors import InputError, some
from slopewise.model.features import Features, checked_features
from slopewise.model.history import History, ordinary_part, randomised_part
from slopewise.model.names import Name
from slopewise.model.payoffs import gaps
from slopewise.model.placing import matched, placed_by_control
from slopewise.model.transfer import Typical
from slopewise.policies.auto import Auto
from slopewise.transfer.auto import AutoTransfer
from slopewise.transfer.levelling import by_shape, shared_effects
from slopewise.transfer.placing import placed

STEP_DIVISOR = 8  # the periods so far, divided by this, are played as one step; so the first 16 are played singly
USUAL_SWING = 0.2  # of a switchback's periods, when history shows none
MOST_EPISODES = 500  # that a swing is estimated from
ENOUGH_ENDED = 0.85  # the share of the runs after which the rest need not be played to their end


@dataclass(frozen=True)
class Forecast:
    """The result of `forecast`. Print it for a summary in words.

    A number of periods is infinite if it lies past the `horizon`.

    Attributes:
        periods: The median number of periods until a winner is settled.
        low: The 20th percentile of that number.
        high: Its 80th percentile.
        stop: The median number of periods until there is a winner or going on is no longer worth it.
        trials: The trials in `periods` periods.
        cost: The median loss against the best arm until a winner, or until the horizon, in units of payoff.
        wrong: The share of the tests that settled on an arm other than the best.
        horizon: The most periods that a test was played for.
        aim: The aim of the tests, "earn" or "find".
        swing: The standard deviation of a period's effect that was assumed.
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
    swing: float = 0.0

    @property
    def days(self) -> float:
        """The median days until stopping, if periods are days: `stop`, but at least a week without a winner."""
        return max(self.stop, min(self.periods, WEEK))

    def __str__(self) -> str:
        text = f"From the start, with the aim {self.aim!r}"
        if self.swing:
            text += f", and periods that differ by {self.swing:.2g} beyond what other episodes show"
        unit = "period" if self.periods == 1 else "periods"
        text += f":\nA winner takes {self._periods_text(self.periods)} {unit} in the median test"
        end = "the horizon"
        if self.periods < math.inf:
            end = "a winner"
            low = self._periods_text(self.low)
            high = self._periods_text(self.high)
            text += f", or {self.trials:,.0f} trials. Three tests in five take from {low} to {high}"
        if self.aim == EARN and not self.high < math.inf:
            text += ". Earning starves the runner-up; the aim 'find', or a least share, proves a winner sooner"
        return (
            f"{text}.\nStopping, with or without a winner, takes {self._periods_text(self.stop)}; "
            "dated periods also wait for a week.\n"
            f"Worse arms cost about {self.cost:,.4g} until {end}, "
            f"in units of payoff. A wrong winner came in {self.wrong:.0%} of the tests played."
        )

    def _periods_text(self, periods: float) -> str:
        if periods < math.inf:
            return f"{periods:,.0f}"
        return f"over {self.horizon:,}"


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
    holdout: float | None = None,
    switchback: bool = False,
    swing: float | None = None,
    horizon: int = 365,
    runs: int = 200,
    seed: int | None = None,
    progress: Callable[[float], object] | None = None,
) -> Forecast:
    """Estimate a test's length and cost, by playing it many times with a look after each period.

    Args:
        arms: The K arms, two or more. Gaussian rewards need a variance, on the arms or from `history`.
        batch: The trials in a period.
        means: A guess at the true mean rewards: `(K,)`, or by arm name. Without it, each run draws its own from
            what `history` expects of these arms.
        history: Past episodes. The test learns from them whether or not `means` is given.
        features: The new episode's features, such as its category, by which history is matched to it.
        aim: "earn" to lose little during the test, or "find" to identify the best arm soon.
        control: The name of the arm that is in use today.
        min_share: The least share of a period's trials that each arm gets.
        holdout: The share of a period's trials that is kept for the control.
        switchback: Whether each period shows one arm only. Such a test takes longer the more periods differ.
        swing: The standard deviation of the log of a period's own level, or for Gaussian rewards of its shift.
            The default is 0, except in a switchback: there it is what `history` shows, or else 20%.
        horizon: The most periods to play, up to 100,000.
        runs: The number of tests to play, up to 10,000.
        seed: The seed of all random draws. None gives a fresh one.
        progress: A function to call with the share of the work done, from 0 to 1.

    Returns:
        The periods until a winner and until stopping, the cost, and the share of wrong winners.

    Raises:
        InputError: If an argument is invalid, there are fewer than two arms, Gaussian rewards have no variance, or
            there are neither `means` nor past randomised tests that bear on these arms.
    """
    arms = playable(checked_arms(arms))
    batch = checks.whole(batch, "batch", 1)
    horizon = checks.whole(horizon, "horizon", 1, 100_000)
    runs = checks.whole(runs, "runs", 1, 10_000)
    seed = checks.entropy(seed)
    aim = checked_aim(aim)
    control_position = None
    if control is not None:
        control_position = arms.position(control)
    terms = Terms(aim, control_position)
    arms = placed_by_control(arms, terms.control)
    history = matched(history, arms)
    transfer = placed(AutoTransfer(bounds=False)(randomised_part(history)), arms, checked_features(features))
    variance = arms.variance or (transfer.part(Typical) or Typical()).variance
    if arms.family == "gaussian" and not variance:
        raise InputError("a forecast of Gaussian rewards needs their `variance`, or a `history` that shows it")
    if len(arms) < 2:
        raise InputError("a forecast needs two arms or more")

    state = fresh_state(len(arms))
    tests = [Experiment(arms, Auto(), transfer, state, derived(seed, run), terms=terms) for run in range(runs)]
    rng = np.random.default_rng(seed)
    truths = _truths(tests[0], means, runs, rng)
    request = Request(min_share=min_share, holdout=holdout, switchback=switchback)
    if swing is None:
        swing = 0.0
        if switchback:
            swing = _usual_swing(history, truths)
    world = _World(truths, variance, checks.number(swing, "swing", 0), switchback)
    endings = _play_all(tests, request, world, batch=batch, horizon=horizon, rng=rng, progress=progress)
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
        swing=world.swing,
    )


class _World(NamedTuple):
    """What the runs are played against."""

    truths: Floats  # (runs, K)
    variance: float
    swing: float
    is_switchback: bool

    def play(self, rehearsal: Rehearsal, runs: Ints, periods: int, batch: int, rng: np.random.Generator) -> Ints:
        """Play some periods, and return each run's trials.

        The periods are merged into one batch, except in a switchback, where each is one observation.
        """
        if self.is_switchback:
            sizes = [batch] * periods
        else:
            sizes = [batch * periods]
        splits = [rehearsal.split(np.full(len(runs), size)) for size in sizes]
        arms = rehearsal.runs[0].arms
        for trials in splits:
            means = self.truths[runs]
            if self.swing:
                means = shifted_means(family_code(arms), means, rng.normal(0, self.swing, (len(runs), 1)))
            rehearsal.report(random_counts(arms.family, trials, means, self.variance, rng))
        return np.asarray(sum(splits))


def _usual_swing(history: History, truths: Floats) -> float:
    """Return the median of how far the episodes' periods differ, beyond what they have in common."""
    effects = shared_effects(history)
    pasts = [*ordinary_part(history).pasts, *randomised_part(history).pasts]
    pasts = [past for past in pasts if np.count_nonzero(past.log.counts[:, 0].any(axis=1)) >= WEEK][:MOST_EPISODES]
    stds: list[float] = []
    for places in by_shape(pasts):
        counts = counts_by_period([pasts[place].log for place in places], effects)
        stds += likelihood_of(history.space, counts).effect_std.tolist()
    if stds:
        return float(np.median(stds))
    if history.space.family == "gaussian":
        return USUAL_SWING * float(np.abs(truths).mean())
    return USUAL_SWING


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
        world: _World,
        batch: int,
        horizon: int,
        rng: np.random.Generator,
    ) -> Iterator[float]:
        """Play the runs at the positions `going`, and yield the share of the work that is done after each look."""
        arms = rehearsal.runs[0].arms
        losses = gaps(arms, world.truths)
        runs = len(going)
        played = 0
        while len(going) > (1 - ENOUGH_ENDED) * runs and played < horizon:
            periods = min(max(played // STEP_DIVISOR, 1), horizon - played)
            played += periods
            trials = world.play(rehearsal, going, periods, batch, rng)
            self.costs[going] += (trials * losses[going]).sum(axis=1)

            verdicts, best = rehearsal.verdicts()
            midway = played - (periods - 1) // 2
            stopped = going[verdicts.wins | verdicts.stops]
            self.stops[stopped] = np.minimum(self.stops[stopped], midway)
            self.winners[going[verdicts.wins]] = midway
            self.is_wrong[going] = verdicts.wins & (losses[going, best] > 0)
            rehearsal.keep(~verdicts.wins)
            going = going[~verdicts.wins]
            yield max(min((1 - len(going) / runs) / ENOUGH_ENDED, 1.0), math.log(played + 1) / math.log(horizon + 1))


def _play_all(
    tests: list[Experiment],
    request: Request,
    world: _World,
    *,
    batch: int,
    horizon: int,
    rng: np.random.Generator,
    progress: Callable[[float], object] | None,
) -> _Endings:
    """Play the tests, those of one shape together, and return how each ended."""
    endings = _Endings(len(tests))
    groups = list(alike(tests))
    for done, places in enumerate(groups):
        rehearsal = Rehearsal([tests[place] for place in places], request)
        for share in endings.play(rehearsal, np.array(places), world, batch=batch, horizon=horizon, rng=rng):
            if progress:
                progress((done + share) / len(groups))
    return endings


def _truths(
    test: Experiment, means: ArrayLike | Mapping[Name, float] | None, runs: int, rng: np.random.Generator
) -> Floats:
    """Return `(runs, K)` true means: the ones that were given, or else draws from what history expects."""
    if isinstance(means, Mapping):
        lacking = [name for name in test.arms.names if name not in means]
        if lacking:
            raise InputError(f"`means` has none for {some(lacking)}")
        means = [means[name] for name in sorted(means, key=test.arms.position)]
    if means is not None:
        return np.tile(checked_means(test.arms, means, 1), (runs, 1))
    belief = panel_of([test]).belief
    if not belief.has_history:
        raise InputError(
            "a forecast needs a guess at the `means`, or past randomised tests that tell something of these arms"
        )
    return np.resize(rng.permutation(belief.draws()[0].T), (runs, len(test.arms)))
