"""One self-contained HTML page on an episode, for a reader who does not know what a bandit is."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, cast

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from slopewise.compiled.types import Floats
from slopewise.episode.explanation import Explanation
from slopewise.lab.backtest import Backtest, backtest_of
from slopewise.model.arms import MOST_COMPARED, Arms
from slopewise.model.history import History, Periods, trusted
from slopewise.model.names import text_of
from slopewise.model.payoffs import has_payoffs
from slopewise.model.periods import period_key
from slopewise.model.placing import subset
from slopewise.model.transfer import NOTHING
from slopewise.policies.base import Policy
from slopewise.report.rendering import BLUE, GREY, label, name_ticks, pictures, render
from slopewise.study.episode import Episode
from slopewise.study.gain import Z
from slopewise.study.study import Study
from slopewise.transfer.base import comparable_rows, widest
from slopewise.transfer.registry import Source

MOST_PAST_CURVES, MOST_PERIODS, MOST_ARMS, REPLAYS = 60, 120, 10, 20


@dataclass(frozen=True)
class Report:
    study: str
    episode: str
    explanation: Explanation
    arms: Arms  # at its payoffs
    own: History
    past: History  # the other episodes
    backtest: Backtest | None
    split_note: str  # when and for what the split was made


def gather(study: Study, episode: Episode, trials: int, progress: Callable[[float], object] | None = None) -> Report:
    """`trials` is the size of the split to show if no plan is waiting. The study is not changed."""
    (explanation, waiting), past = episode.preview(trials), episode.history
    policy, source = study.strategy
    strategies: dict[str, tuple[Policy, Source]] = {"none": (policy, NOTHING), "history": (policy, source)}
    replayable = (
        len(comparable_rows(past := trusted(past))) > 1 and past.space.variance != 0 and widest(past) <= MOST_COMPARED
    )
    saved = backtest_of(past, strategies, None, REPLAYS, 0, progress) if replayable else None
    note = (
        "The latest plan, whose outcomes are not in yet."
        if waiting
        else f"For the next {sum(row.planned for row in explanation.arms):,} trial(s). It is not stored as a plan."
    )
    note += " It keeps to the episode's shares, holdout and limits, but not to the last plan's caps." * (not waiting)
    arms, counts = episode.arms, episode.counts
    if [row.arm for row in explanation.arms] != list(arms.names):  # a search shows only some
        names = [row.arm for row in explanation.arms]
        arms = (
            subset(arms, list(map(arms.position, names)))
            if all(name in arms for name in names)
            else arms.space.arms(names)
        )
    return Report(study.name, text_of(episode.name), explanation, arms, counts, past, saved, note)


def episode_page(report: Report, currency: str = "") -> str:
    arms, rows, own = report.arms, report.explanation.arms, report.own.periods
    informed, named = any(row.trials for row in rows), report.explanation.best
    return render(
        "episode.html",
        currency,
        report=report,
        rows=[rows[arm] for arm in _order(arms)],
        best=next((row for row in rows if row.arm == named and informed and not report.explanation.alarms), None),
        lifted=any(not math.isnan(row.lift) for row in rows),
        past_count=int(np.count_nonzero(report.past.lengths)),
        informed=informed,
        rates=arms.family == "bernoulli",
        paid=has_payoffs(arms),
        values=pictures(partial(_draw_values, report), 3.8) if informed else None,
        periods=pictures(partial(_draw_periods, report, own), 6.4)
        if own and len(own.names) > 1 and len(arms) == own.trials.shape[1]
        else None,
    )


def _order(arms: Arms) -> list[int]:
    return list(range(len(arms))) if arms.coords is None else list(map(int, np.lexsort(arms.coords.T[::-1])))


def _past_curves(report: Report) -> Floats:
    """`(episodes, K)` the latest other episodes' averages at this one's points; NaN beyond those that they tried."""
    arms, curves = report.arms, []
    for past in [past for past in report.past.pasts if past.counts[0].any()][-MOST_PAST_CURVES:]:
        tried = {site: total / n for site, (n, total, _) in zip(past.arms.sites, past.counts.T, strict=True) if n}
        if past.arms.sites != arms.sites and arms.points is not None and arms.points.shape[1] == 1:
            x, y = np.array(sorted((cast(Any, site)[0], mean) for site, mean in tried.items())).T
            curves.append(np.interp(arms.points[:, 0], x, y, np.nan, np.nan))
        else:
            curves.append(np.array([tried.get(site, np.nan) for site in arms.sites]))
    return np.array([curve for curve in curves if not np.isnan(curve).all()]).reshape(-1, len(arms))


def _draw_values(report: Report, figure: Figure) -> None:
    """The value curve with its interval, over past episodes' curves at the same payoffs."""
    arms, order = report.arms, _order(report.arms)
    on_axis = arms.points is not None and arms.points.shape[1] == 1
    x = arms.points[order, 0] if arms.points is not None and on_axis else np.arange(len(arms), dtype=float)
    rows, payoff = [report.explanation.arms[arm] for arm in order], arms.payoff[order]
    value, low, high = (
        np.array([getattr(row, field) for row in rows]) * payoff for field in ("estimate", "low", "high")
    )
    axes = figure.add_subplot()
    for place, curve in enumerate(_past_curves(report)[:, order] * payoff):
        tried = ~np.isnan(curve)
        axes.plot(
            x[tried],
            curve[tried],
            ".-",
            color=GREY,
            alpha=0.5,
            linewidth=0.8,
            markersize=2,
            label=None if place else "past tests",
        )
    if on_axis and len(arms) > 1:
        axes.fill_between(x, low, high, color=BLUE, alpha=0.18, linewidth=0, label="95% interval")
    else:
        axes.vlines(x, low, high, color=BLUE, alpha=0.4, linewidth=5, label="95% interval")
    axes.plot(
        x,
        value,
        "o-" if on_axis else "o",
        color=BLUE,
        linewidth=2,
        markersize=5 if len(arms) < 40 else 2,
        label="this test",
    )
    name_ticks(axes, x, [row.arm for row in rows], figure.get_figwidth())
    axes.set_ylabel("value per trial")
    figure.legend(loc="outside upper center", ncols=3, frameon=False, fontsize=9, columnspacing=1)


def _draw_periods(report: Report, periods: Periods, figure: Figure) -> None:
    """The most tried arms' shares and averages, and each period's own effect."""
    arms, counts, names = report.arms, np.stack(periods[2:], axis=1)[-MOST_PERIODS:], periods.names[-MOST_PERIODS:]
    trials, x, (shares, rates, effect) = (
        counts[:, 0],
        np.arange(len(names), dtype=float),
        figure.subplots(3, sharex=True),
    )
    busiest, below = np.argsort(-trials.sum(axis=0))[:MOST_ARMS], np.zeros(len(x))
    for colour, arm in enumerate(arm for arm in _order(arms) if arm in busiest and trials[:, arm].any()):
        share = trials[:, arm] / np.maximum(trials.sum(axis=1), 1)
        shares.bar(x, share, 0.9, below, color=f"C{colour}", label=" " + label(arms.names[arm]))
        averages = counts[:, 1, arm] / np.where(trials[:, arm] > 0, trials[:, arm], np.nan)
        rates.plot(x, averages, color=f"C{colour}", linewidth=0.8, alpha=0.6)
        rates.scatter(x, averages, 3 + 30 * share, f"C{colour}")
        below = below + share
    fitted, shifted = report.explanation.periods, arms.family == "gaussian"
    effects, errors = np.array([fitted.get(period_key(name), (np.nan, 0)) for name in names]).T
    seen, errors = (effects, errors) if shifted else (np.exp(effects), np.nan_to_num(errors * np.exp(effects)))
    effect.axhline(not shifted, color=GREY, linewidth=0.8)
    effect.errorbar(
        x, seen, Z * np.where(trials.any(axis=1), errors, 0), fmt="o", color=BLUE, markersize=3, linewidth=1
    )
    shares.set(ylabel="share of trials", ylim=(0, 1))
    rates.set_ylabel("rate" if arms.family == "bernoulli" else "average")
    effect.set_ylabel("period's shift" if shifted else "period's factor")
    for axes in (shares, rates)[: 1 + (arms.family == "bernoulli")]:
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    name_ticks(effect, x, names, figure.get_figwidth())
    figure.legend(loc="outside upper center", ncols=int(figure.get_figwidth()), frameon=False, fontsize=9)
