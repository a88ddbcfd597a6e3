"""The page on one episode, for a reader who does not know what a bandit is."""

import math
import time
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, NamedTuple, cast

import numpy as np

from slopewise import Study
from slopewise.lab.backtest import with_and_without_history
from slopewise.model.arms import Arms
from slopewise.model.history import History, randomised_part, trusted
from slopewise.model.names import AnyName, shown
from slopewise.model.wording import counted
from slopewise.report.charts import Chart, Curve, Scale, chart
from slopewise.report.rendering import Unit, currency_of, render, unit_for, with_cents
from slopewise.report.search import SearchView
from slopewise.study import CONTROL, KEPT, ArmExplanation, Results, Split

MOST_ARMS = 12
MOST_COLOURS = 6
MOST_PAST_CURVES = 30
REPLAYS = 20


class Row(NamedTuple):
    explanation: ArmExplanation
    place: int
    value: tuple[float, float, float]  # with its interval; NaN for an arm that cannot be chosen
    is_leading: bool
    payoff: float

    @property
    def broken_limits(self) -> list[str]:
        """The metrics whose limits it probably breaks."""
        return [name for name, metric in self.explanation.metrics.items() if metric.chance_over_limit > 0.5]


class Day(NamedTuple):
    key: str
    trials: float
    average: float
    shares: list[float]  # of each in the legend
    note: str


class View:
    """An episode's results, arranged for its templates. `past` has other episodes' means at its arms."""

    def __init__(self, results: Results, currency: str, past: Sequence[Sequence[float]] = ()) -> None:
        self.results = results
        self.explanation = results.explanation
        self._past = past
        explanation = self.explanation
        marked = next((row.arm for row in explanation.arms if KEPT in row.marks), explanation.best)
        leads = explanation.has_results and not explanation.alarms
        leaders = {row.arm for row in explanation.leaders(MOST_ARMS)} | {explanation.best, marked, results.shown}
        self._all = [
            Row(row, place, _valued(row, payoff), leads and row.arm == marked, payoff)
            for place, (row, payoff) in enumerate(zip(explanation.arms, results.payoffs, strict=True))
        ]
        self._all.sort(key=self._order)
        self.rows = [row for row in self._all if row.explanation.arm in leaders]
        self.others = [row for row in self._all if row.explanation.arm not in leaders]
        self.heading = explanation.arm_name[:1].upper() + explanation.arm_name[1:] or "Option"
        self.is_rate = results.family == "bernoulli"
        money = currency_of(results.family, results.is_paid, currency)
        if money and explanation.arm_name.lower() == "price":
            self.heading += f" ({money})"
        self.mean_name = "Rate" if self.is_rate else "Average"
        means = [(row.explanation.estimate, row.explanation.low, row.explanation.high) for row in self.rows]
        if results.is_paid:
            self.mean = unit_for(means, "", self.is_rate)
            self.value = unit_for([row.value for row in self.rows], money)
        else:
            self.mean = unit_for(means, money, self.is_rate)
            self.value = self.mean
        self.scale = Scale(value for row in self.rows for value in row.value)
        self.is_lifted = any(not math.isnan(row.lift) for row in explanation.arms)
        self.metrics: dict[str, Unit] = {
            name: unit_for(row.explanation.metrics[name][:3] for row in self.rows)
            for name in explanation.arms[0].metrics
        }

        self.payoff = Unit(2, money)
        self._has_cents = any(with_cents(row.arm, explanation.arm_name) != row.arm for row in explanation.arms)

    def _order(self, row: Row) -> tuple[bool, float]:
        """Return a row's sort key: the arms on offer come first, along the axis if there is one."""
        places = self.results.places
        position = places[row.place] if places else row.place
        return not row.explanation.on_offer, position

    @cached_property
    def search(self) -> SearchView | None:
        if self.explanation.search is None:
            return None
        return SearchView(self.explanation)

    def label(self, arm: AnyName) -> str:
        """Return an arm's name. If any price has cents, all are shown with theirs."""
        if self._has_cents and type(arm) is int:
            arm = float(arm)
        return shown(with_cents(arm, self.explanation.arm_name))

    @property
    def has_broken_limits(self) -> bool:
        return any(row.broken_limits for row in self._all)

    @property
    def reasons(self) -> str:
        return self.explanation.verdict.removeprefix(self.explanation.headline).strip()

    @cached_property
    def curve(self) -> Chart | None:
        """Each arm's value along the axis, over past episodes' at the same payoffs."""
        rows = [row for row in self._all if not np.isnan(row.value).any()]
        places = self.results.places
        if places is None or len(rows) < 2:
            return None
        x = [places[row.place] for row in rows]
        payoffs = self.results.payoffs
        curves = [Curve("past", x, [means[row.place] * payoffs[row.place] for row in rows]) for means in self._past]
        if self.has_broken_limits:
            curves.append(Curve("broken", x, [_value_if_broken(row) for row in rows]))
        curves.append(Curve("c0", x, *np.array([row.value for row in rows]).T))
        return chart(curves, self.value.tick, labelled=True)

    @property
    def has_past(self) -> bool:
        return len(self._past) > 0

    @cached_property
    def legend(self) -> list[tuple[str, list[int]]]:
        """The arms with the most trials, and the others together: each with its places."""
        trials = self.results.days.counts[:, 0].sum(axis=0)
        tried = [row for row in self._all if trials[row.place]]
        colours = MOST_COLOURS
        if len(tried) == MOST_COLOURS + 1:  # a single other arm may as well be named
            colours += 1
        busiest = sorted(tried, key=lambda row: -trials[row.place])[:colours]
        others = [row.place for row in tried if row not in busiest]
        own = [(self.label(row.explanation.arm), [row.place]) for row in tried if row in busiest]
        if others:
            own.append((counted(len(others), "other"), others))
        return own

    @cached_property
    def daily(self) -> Chart:
        days = self.results.days
        is_counted = np.array([key not in days.left_out for key in days.keys])
        counts = days.counts * is_counted[:, None, None]
        sums = [counts[:, :, places].sum(axis=2).T for _, places in self.legend]
        averages = [totals / np.where(trials > 0, trials, np.nan) for trials, totals in sums]
        return chart([Curve(f"c{k}", range(len(counts)), own) for k, own in enumerate(averages)], self.mean.tick)

    @property
    def days(self) -> list[Day]:
        found = []
        days = self.results.days
        for key, (trials, totals) in zip(days.keys, days.counts, strict=True):
            whole = trials.sum()
            shares = [trials[places].sum() / max(whole, 1) for _, places in self.legend]
            kinds = {
                "left out": days.left_out,
                "off the plan": self.explanation.faulty_periods,
                "ordinary sales": days.ordinary,
            }
            note = next((note for note, keys in kinds.items() if key in keys), "")
            average = totals.sum() / whole if whole else math.nan
            found.append(Day(key, whole, average, shares, note))
        return found

    def shares(self, split: Split) -> list[tuple[ArmExplanation | str, int, float, str]]:
        """Return a split's rows of arm, trials, share and reason: the control, the largest shares, and the rest."""
        whole = max(sum(split.trials), 1)
        rows = [row for row in self._all if row.explanation.on_offer or split.trials[row.place]]
        largest = sorted(
            rows, key=lambda row: (CONTROL not in row.explanation.marks, -split.trials[row.place], row not in self.rows)
        )[:MOST_ARMS]
        largest = [row for row in largest if split.trials[row.place] or len(rows) <= MOST_ARMS]
        own: list[tuple[Any, int, str]] = [
            (row.explanation, split.trials[row.place], split.reasons[row.place]) for row in rows if row in largest
        ]
        if others := len(rows) - len(own):
            own.append((counted(others, "other"), sum(split.trials) - sum(n for _, n, _ in own), ""))
        return [(arm, trials, trials / whole, reason) for arm, trials, reason in own]


def _value_if_broken(row: Row) -> float:
    """Return the value of an arm that probably breaks a limit, and for any other NaN, which a chart leaves out."""
    if row.broken_limits:
        return row.value[0]
    return math.nan


def _valued(row: ArmExplanation, payoff: float) -> tuple[float, float, float]:
    """Return an arm's value with the ends of its interval, or NaNs for an arm that is not on offer."""
    if not row.on_offer:
        return math.nan, math.nan, math.nan
    low, high = sorted((payoff * row.low, payoff * row.high))
    return row.value, low, high


def episode_page(
    study: Study, results: Results, currency: str = "", progress: Callable[[float], object] | None = None
) -> str:
    """Return an episode's page as standalone HTML, with what history saved in replays of the other episodes."""
    episode = study[results.name]
    past = trusted(episode.history)
    arms = episode.arms
    curves = _past_curves(randomised_part(past), arms, [row.arm for row in results.explanation.arms])
    view = View(results, currency, curves)
    made = time.time()
    backtest = None
    if not results.explanation.search:
        backtest = with_and_without_history(past, *study.strategy, REPLAYS, progress)
    return render("episode.html", study=study.name, view=view, made=made, backtest=backtest)


def _past_curves(history: History, arms: Arms, names: Sequence[Any]) -> list[list[float]]:
    """The latest episodes' averages at the named arms' points; NaN beyond those that they tried."""
    if arms.points is None or arms.points.shape[1] != 1 or not all(name in arms for name in names):
        return []
    points = arms.points[list(map(arms.position, names)), 0]
    curves = []
    for past in [past for past in history.pasts if past.counts[0].any()][-MOST_PAST_CURVES:]:
        tried = zip(past.arms.sites, past.counts.T, strict=True)
        x, y = np.array(sorted((cast(Any, site)[0], total / n) for site, (n, total, _) in tried if n)).T
        curves.append(np.interp(points, x, y, np.nan, np.nan).tolist())
    return [curve for curve in curves if not np.isnan(curve).all()]
