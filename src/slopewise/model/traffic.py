"""Whether each period's trials fell as was planned. If not, some went unlogged, and the counts cannot be trusted.

The test is a Bayes factor against "as planned", so it stays valid however often it is checked. It is an average over
faults: any one arm logs more or less than it should, in one period or from some period on.
"""

import math
from bisect import bisect_left
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import compress, product, zip_longest

import numpy as np

from slopewise.compiled.types import Bools, Floats, Ints, Reals

ALARM_ODDS = 50.0  # the Bayes factor that sounds the alarm; the chance of ever a false one is under its inverse
FAULT_STD = 0.1  # the standard deviation of the log of the factor by which a fault changes an arm's trials
# Returning visitors have the arms that earlier plans gave them, which can look like a fault.
MOST_RETURNING = 0.9  # the greatest share of the traffic that they may be
RETURNING_VARIATION = 0.12  # how far their share may vary, as a fraction of itself
RETURNING_COST = 2.2  # the nats that it takes to prefer them as the cause
RETENTIONS = (0.0, 0.6, 1.0)  # candidates for how much of the earlier visitors' weight a period leaves
LEAST_FOLLOWED = 0.75  # the least share of a switchback period's trials that the drawn arm must have had
KEPT = 40  # periods whose plans are kept, beside faulty ones


@dataclass(slots=True)
class Planned:
    """One period's plans and the trials seen in it. Lists are indexed by arm, and lack arms added since."""

    plans: list[list[float]]  # the trials of each that may have been in force
    caps: list[list[int]] = field(default_factory=list)  # arms, each with the trials at which it gets no more
    seen: list[float] = field(default_factory=list)
    singles: float = 0.0  # choices that were made beside the plan, and may have gone to any arm
    is_switchback: bool = False


@dataclass(slots=True)
class Traffic:
    """The state of an episode's split alarm. Periods are held by key, in the order in which they were planned."""

    periods: dict[str, Planned] = field(default_factory=dict)
    intended: list[float] | None = None  # the shares of any period that has no plan
    accepted: list[str] = field(default_factory=list)  # trusted though they do not match
    left_out: list[str] = field(default_factory=list)
    raised: list[str] = field(default_factory=list)  # faulty when a later plan was made, and so until they change
    in_parts: list[str] = field(default_factory=list)  # the period, if any, whose records have yet to reach all arms
    ordinary: list[str] = field(default_factory=list)  # those of `periods` that are ordinary sales, and so no fault
    found: list[str] | None = field(default=None, compare=False)  # the `faulty` ones, while that stands

    def plan(self, key: str, trials: list[float], caps: list[list[int]], is_switchback: bool) -> None:
        """Add a plan to a period.

        It is not known when a period's second plan took over, so trials may fall anywhere between the two.
        """
        self.raised = self.faulty()
        own = self.periods.setdefault(key, Planned([]))
        own.plans = [*own.plans, trials][-KEPT:]
        own.caps = [*own.caps, *caps][-KEPT * len(trials) :]
        own.is_switchback = is_switchback
        if len(self.periods) > KEPT:
            raised = set(self.raised)
            for old in [key for key in self.periods if key not in raised][:-KEPT]:
                del self.periods[old]
        if own.seen:
            self._changed([key])

    def follow(self, key: str, others: Sequence[str]) -> None:
        """Give a period that had no plan of its own the plans of the `others`, one of which was in force."""
        found = [self.periods[other] for other in others]
        plans = [plan for own in found for plan in own.plans]
        caps = [cap for own in found for cap in own.caps]
        singles = sum(own.singles for own in found)
        self.periods[key] = Planned(plans[-KEPT:], caps, [], singles, found[-1].is_switchback)

    def choose(self, trials: float) -> None:
        """Note trials that were chosen singly, which no plan accounts for."""
        if self.periods:
            self.periods[next(reversed(self.periods))].singles += trials

    def has_single_choices(self) -> bool:
        """Return whether pending trials may be single choices: there is no plan, or some were made since the last."""
        return not self.periods or self.periods[next(reversed(self.periods))].singles > 0

    def see(self, key: str, arm: int, trials: float, is_record: bool) -> None:
        """Add trials to an arm's count in a period, if that period has a plan or there is an intended split."""
        if self.intended is not None and key not in self.periods:
            self.periods[key] = Planned([self.intended])
        if trials and (own := self.periods.get(key)):
            own.seen += [0.0] * (arm + 1 - len(own.seen))
            own.seen[arm] = max(own.seen[arm] + trials, 0.0)
            lacks_an_arm = any(planned and not seen for planned, seen in zip_longest(own.plans[-1], own.seen))
            self.in_parts = [other for other in self.in_parts if other != key]
            if is_record and lacks_an_arm and not own.is_switchback:
                self.in_parts = [key]
            self._changed([key])

    def intend(self, shares: Sequence[float], trials: Mapping[str, Floats]) -> None:
        """Set the shares that periods without a plan are checked against. `trials` has the counts so far, by key."""
        self.periods = {key: own for key, own in self.periods.items() if own.plans != [self.intended]}
        self.intended = [share / sum(shares) * 1e9 for share in shares]
        self._changed(self.raised)
        for key in trials.keys() - self.periods.keys():
            self.periods[key] = Planned([self.intended], [], trials[key].tolist())
        self.periods = {key: self.periods[key] for key in (*trials, *self.periods)}

    def decide(self, keys: Collection[str], trusted: bool) -> None:
        """Store the user's answer to an alarm: accept these periods if `trusted`, and else leave them out."""
        if trusted:
            self.accepted = sorted({*self.accepted} | {*keys})
            self.left_out = sorted({*self.left_out} - {*keys})
        else:
            self.accepted = sorted({*self.accepted} - {*keys})
            self.left_out = sorted({*self.left_out} | {*keys})
        self._changed(keys)

    def excuse(self, key: str, is_ordinary: bool) -> None:
        """Say whether a period is ordinary sales, which no plan was meant for."""
        if is_ordinary != (key in self.ordinary):
            self.ordinary = [other for other in self.periods if other in self.ordinary and other != key]
            if is_ordinary:
                self.ordinary.append(key)
            self._changed([key])

    def faulty(self) -> list[str]:
        """The periods that do not match their plans, and that the user has not decided on."""
        if self.found is None:
            raised = set(self.raised)
            seen = {key: own for key, own in self.periods.items() if any(own.seen)}
            keys = list(seen)
            old = raised.intersection(keys[:-KEPT])  # these need no second look
            decided = {*self.accepted, *self.left_out, *self.ordinary}
            found = {key for key, own in seen.items() if own.is_switchback and not _was_followed(own)} - decided
            splits = {key: own for key, own in seen.items() if key not in old and not own.is_switchback}
            undecided = np.array([key not in decided for key in splits])
            if undecided.any():
                flags = _faults(list(splits.values()), undecided, list(splits)[-1] in self.in_parts)
                found.update(compress(splits, flags))
            self.found = [key for key in keys if key in found or key in raised]
        return self.found

    def _changed(self, keys: Collection[str]) -> None:
        if any(key in self.raised for key in keys):
            self.raised = []
        self.found = None

    def shares(self, keys: Collection[str], arms: int) -> tuple[Floats, Floats]:
        """Each arm's share of these periods' trials, and the share that it should have had."""
        own = [self.periods[key] for key in keys]
        seen = _table([one.seen for one in own], arms)
        planned = _table([one.plans[-1] for one in own], arms)
        return seen.sum(axis=0) / seen.sum(), seen.sum(axis=1) @ (planned / planned.sum(axis=1)[:, None]) / seen.sum()

    def moved(self, places: Mapping[int, int], arms: int) -> "Traffic":
        """Return a copy in which `places` maps each arm's old index to its new one. Other arms are dropped."""

        def placed(values: Sequence[float]) -> list[float]:
            result = [0.0] * arms
            for arm, value in enumerate(values):
                if arm in places:
                    result[places[arm]] += value
            return result

        periods = {
            key: Planned(
                list(map(placed, own.plans)),
                [[places[a], n] for a, n in own.caps if a in places],
                placed(own.seen),
                own.singles,
                own.is_switchback,
            )
            for key, own in self.periods.items()
        }
        return Traffic(
            periods=periods,
            intended=self.intended and placed(self.intended),
            accepted=list(self.accepted),
            left_out=list(self.left_out),
            raised=list(self.raised),
            in_parts=list(self.in_parts),
            ordinary=list(self.ordinary),
        )


def _was_followed(switchback: Planned) -> bool:
    """Return whether a switchback period showed the arm that was drawn. Its visitors are one observation, not many."""
    drawn = {plan.index(max(plan)) for plan in switchback.plans}
    return any(
        seen >= LEAST_FOLLOWED * sum(switchback.seen) for arm, seen in enumerate(switchback.seen) if arm in drawn
    )


def _table(rows: Sequence[Sequence[float]], arms: int) -> Floats:
    return np.array([[*row, *[0.0] * (arms - len(row))] for row in rows])


def may_be_faulty(seen: Floats, planned: Floats, is_switchback: Bools) -> Bools:
    """Return `(E,)` False for episodes whose `Traffic` would surely find no fault, which is nearly all.

    Each period has one plan and no caps. The `(E, periods, K)` arrays have the watched periods in their order.
    """
    was_not_followed = is_switchback & ((seen * (planned > 0)).sum(axis=2) < LEAST_FOLLOWED * seen.sum(axis=2))
    seen = seen * ~is_switchback[:, :, None]
    has_trials = seen.any(axis=2)  # as in `Traffic.faulty`, only these count
    places = has_trials.cumsum(axis=1)
    counted = np.expand_dims(has_trials, 2)
    planned = planned * counted
    sizes = np.maximum(np.einsum("etk->et", planned), 1)[:, :, None]
    apart, variances = _departures(seen, (planned - 0.5) / sizes, (planned + 0.5) / sizes, 1.0, counted)
    is_suspect = _evidence(apart, variances, places * has_trials) > math.log(ALARM_ODDS) - 1
    return np.asarray(is_suspect | was_not_followed.any(axis=1))


def _departures(seen: Floats, lows: Floats, highs: Floats, spare: Reals, weights: Reals) -> tuple[Floats, Floats]:
    """Return how far trials lie outside what the shares allow, give or take `spare`; and the variance of that."""
    trials = np.einsum("...k->...", seen)[..., None]
    expected = np.clip(seen, trials * lows - spare, trials * highs + spare)
    middle = np.clip((seen + 2 * expected) / (3 * np.maximum(trials, 1)), 0, 1)  # which suits the tails of few trials
    return (seen - expected) * weights, (trials * middle * (1 - middle) + 0.25) * weights


def _faults(periods: Sequence[Planned], undecided: Floats, is_latest_in_parts: bool) -> list[bool]:
    """Return whether each period is faulty, or an empty list if chance or returning visitors explain the trials."""
    arms = max(len(row) for own in periods for row in (own.seen, *own.plans))
    seen = _table([own.seen for own in periods], arms)
    counted = _counted_cells(periods, seen, is_latest_in_parts)
    lows, highs = _planned_shares(periods, counted)
    seen *= counted
    trials = seen.sum(axis=1, keepdims=True)
    spare = np.array([[1 + own.singles] for own in periods])

    def departures(lows: Floats, highs: Floats) -> tuple[Floats, Floats]:
        return _departures(seen, lows, highs, spare, counted * undecided[:, None])

    apart, variances = departures(lows, highs)
    evidence = _evidence(apart, variances)
    if evidence <= math.log(ALARM_ODDS):
        return []

    # The trials do not match the plans. See whether they would with some share of returning visitors.
    planned = (lows + highs) / 2
    retentions = RETENTIONS if len(seen) > 1 else ()
    for visitors, retention in product((seen, trials * planned), retentions):
        moves = _moves_by_returning(visitors, retention, planned, counted)
        returning = _returning_share(moves, trials, apart, variances)
        slack = RETURNING_VARIATION * returning * np.abs(moves)
        mixed = departures(lows + returning * moves - slack, highs + returning * moves + slack)
        explained = ((apart**2 - mixed[0] ** 2) / np.maximum(variances, 0.25)).sum() * (1 - 1 / arms) / 2
        if max(_evidence(*mixed), evidence - explained) + RETURNING_COST <= math.log(ALARM_ODDS):
            return []
    return _blamed(apart, variances)


def _counted_cells(periods: Sequence[Planned], seen: Floats, is_latest_in_parts: bool) -> Floats:
    """Return `(periods, K)` ones, with 0 where an arm reached its cap or its records are still to come."""
    counted = np.ones(seen.shape)
    if is_latest_in_parts:
        counted[-1] = seen[-1] > 0
    for place, own in enumerate(periods):
        capped = [arm for arm, cap in own.caps if seen[place, arm] >= cap - 1]
        counted[place, capped] = 0
    return counted


def _planned_shares(periods: Sequence[Planned], counted: Floats) -> tuple[Floats, Floats]:
    """Return the `(periods, K)` least and greatest shares that each period's plans allow, give or take half a trial."""
    starts = np.cumsum([0, *(len(own.plans) for own in periods)])
    plans = _table([plan for own in periods for plan in own.plans], counted.shape[1])
    plans = plans * counted.repeat(np.diff(starts), axis=0)
    sizes = np.maximum(plans.sum(axis=1, keepdims=True), 1)
    lows = np.minimum.reduceat((plans - 0.5) / sizes, starts[:-1])
    highs = np.maximum.reduceat((plans + 0.5) / sizes, starts[:-1])
    return lows, highs


def _moves_by_returning(visitors: Floats, retention: float, planned: Floats, counted: Floats) -> Floats:
    """Return how far the `(periods, K)` shares would lie from those planned if all visitors were returning ones."""
    moves = np.zeros_like(planned)
    earlier = visitors[0] * 1.0
    for place in range(1, len(visitors)):
        moves[place] = earlier * counted[place] / max(earlier @ counted[place], 1e-9) - planned[place]
        earlier = retention * earlier + visitors[place]
    return moves


def _returning_share(moves: Floats, trials: Floats, apart: Floats, variances: Floats) -> float:
    """Return the share of returning visitors that best explains the departures, by weighted least squares."""
    slopes = trials * moves / np.maximum(variances, 0.25) * (variances > 0)
    share = (slopes * apart).sum() / max((slopes * trials * moves).sum(), 1e-9)
    return float(np.clip(share, 0, MOST_RETURNING))


def _blamed(apart: Floats, variances: Floats) -> list[bool]:
    """Return True for the worst periods: as few as leave no evidence of a fault in the rest."""
    ranks = (-(apart**2 / np.maximum(variances, 0.25)).max(axis=1)).argsort(kind="stable").argsort()

    def clears(worst: int) -> bool:
        """Whether the rest speak for no fault, once so many of the worst are blamed."""
        rest = (ranks >= worst)[:, None]
        return bool(_evidence(apart * rest, variances * rest) <= 0)

    return list(ranks < bisect_left(range(len(apart)), True, key=clears))


def _evidence(apart: Floats, variances: Floats, places: Ints | None = None) -> Reals:
    """Return the log of the Bayes factor, from `(…, periods, K)` departures.

    `places` numbers the periods from 1, and has 0 for any that are only padding. By default none is.
    """
    if places is None:
        places = np.arange(1, apart.shape[-2] + 1)
    numbers = np.where(places > 0, places, np.inf)
    lasting = np.flip(np.flip([apart, variances], -2).cumsum(axis=-2), -2)
    # A fault is in one period, or from one on. The weights of both kinds sum to 1, however many periods there are.
    kinds = [(apart, variances, 0.2 / 2.6 / numbers**1.5), (lasting[0], lasting[1], 0.8 / 1.21 / numbers**3)]
    exponents = [score**2 / (2 * (information + FAULT_STD**-2)) for score, information, _ in kinds]
    largest = np.maximum(*exponents).max(axis=(-2, -1))
    odds = 1e-300
    for (_, information, weights), exponent in zip(kinds, exponents, strict=True):
        factors = np.exp(exponent - largest[..., None, None]) / np.sqrt(1 + information * FAULT_STD**2)
        odds += np.einsum("...tk,...t->...", factors, weights) / apart.shape[-1]
    return largest + np.log(odds)
