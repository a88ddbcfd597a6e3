"""Tracked links in snapshots of versions 2 and 3, turned into today's margins.

Those versions kept recent counts at four speeds of forgetting, and a shared table of counts by reading. Links with a
limit on losses had filters like today's, but with the ceiling outside them.
"""

from typing import Any

import numpy as np

from slopewise.compiled.types import Floats
from slopewise.formats.snapshot import Snapshot
from slopewise.links.filters import CEILING, CEILING_STD, LEVEL, SIZE
from slopewise.links.hints import FIRST_READINGS, LINE_MEMORY
from slopewise.links.lateness import LAGS
from slopewise.links.light import Rates
from slopewise.links.margins import FILTERS, Margins, begin, leader_of
from slopewise.links.tracking import REFUTED, TRACKED, Tracks

# The columns of "tracks_state".
TRACK_COLUMNS = 29
MEMORY_SCORES = slice(13, 17)  # the recent log loss at each speed of forgetting
TRACK_FIELDS = {"within": 19, "whole": 20, "aggregates": 21, "unrest": 23, "clock": 26, "gap": 27, "gaps": 28}
BINS = 128  # of the table of counts by reading
# The columns of "margins_state".
MARGIN_COLUMNS = 23
WIDTHS = slice(0, 4)
SCORES = slice(4, 8)
CEILING_CHANCE = 8  # 0 for a link that had not begun
CHOICES = 9
READING_FIELDS = {
    "count": 10,
    "latest": 11,
    "anchor": 12,
    "usual": 14,
    "variance": 15,
    "smoothed": [13, 16, 17],
    "firsts": slice(18, 18 + FIRST_READINGS),
}
ACCOUNT_FIELDS = ("debt", "payoff", "sent", "loss", "relief", "wary", "written_off")  # the columns of "accounts"


def restore_older_tracks(saved: Snapshot, rates: Rates | None, tracks: Tracks) -> None:
    """Fill fresh `tracks`. Version 1 tracked no link."""
    if saved.version == 1:
        return
    links = len(tracks.left)
    columns = saved.array("tracks_state", links, TRACK_COLUMNS)
    state: Any = tracks.state
    for field, column in TRACK_FIELDS.items():
        state[field] = columns[:, column]
    if rates is None:
        return
    state["favoured"] = TRACKED
    _fit_line(saved, rates, tracks.margins)
    if "margins_state" in saved.arrays:
        _restore_filters(saved, tracks)
        return
    tracks.left[:] = saved.array("tracks_left", links)
    recent = saved.array("tracks_recent", links, 4, 2, len(rates.order), least=0)
    for link in np.flatnonzero(tracks.left > 0).tolist():
        best = recent[link, columns[link, MEMORY_SCORES].argmin()]
        longest = recent[link, 0]
        one_trial = longest / np.maximum(longest[0], 1e-9)  # for a rate that was last tried long ago
        begin(rates, tracks.margins, link, np.where(best[0] >= 1, best, one_trial))
        tracks.state[link].margins_score = 2 * REFUTED  # it goes by its counts, as it did, until margins catch up


def _fit_line(saved: Snapshot, rates: Rates, margins: Margins) -> None:
    """Fit the shared line to the signal that each bin's counts stand for. The first link's margins serve as scratch."""
    table = saved.array("hints_counts", BINS, 2, len(rates.order), least=0)
    trials = table[:, 0].sum(axis=1)
    used = np.flatnonzero(trials >= 1)
    if len(used) < 2:
        return
    lowest, width = saved.array("hints_scale", 8)[:2]
    readings = lowest + width * used
    signals = [_signal_for(rates, margins, table[index]) for index in used]
    covariance = np.cov(readings, signals, aweights=trials[used], ddof=0)
    line = margins.line[0]
    line.count = min(trials.sum(), LINE_MEMORY)
    line.mean_reading = np.average(readings, weights=trials[used])
    line.mean_signal = np.average(signals, weights=trials[used])
    line.reading_variance = covariance[0, 0]
    line.signal_variance = covariance[1, 1]
    line.covariance = covariance[0, 1]


def _signal_for(rates: Rates, margins: Margins, counts: Floats) -> float:
    begin(rates, margins, 0, counts)
    return float(margins.filters[0, leader_of(margins, 0)].state[LEVEL])


def _restore_filters(saved: Snapshot, tracks: Tracks) -> None:
    """Take over the filters of links with a limit on losses."""
    links = len(tracks.left)
    margins: Any = tracks.margins
    columns = saved.array("margins_state", links, MARGIN_COLUMNS)
    ceilings = columns[:, CEILING_CHANCE, None].clip(0.01, 0.9999)
    tracks.left[columns[:, CEILING_CHANCE] > 0] = TRACKED
    margins.offsets[:] = saved.array("margins_offsets", *margins.offsets.shape)
    ladders = margins.ladders
    count = len(ladders.feet)
    even_thresholds = ladders.rung * (np.arange(count) - ladders.feet)  # which the offsets were measured from
    margins.offsets[:, 0, :count] += ladders.thresholds - even_thresholds

    filters = margins.filters
    means = saved.array("margins_means", links, FILTERS, SIZE - 1)
    covariances = saved.array("margins_covariances", links, FILTERS, SIZE - 1, SIZE - 1)
    filters["state"] = np.insert(means, CEILING, np.log(ceilings / (1 - ceilings)), axis=2)
    filters["covariance"] = np.insert(np.insert(covariances, CEILING, 0.0, axis=2), CEILING, 0.0, axis=3)
    filters["covariance"][..., CEILING, CEILING] = CEILING_STD**2
    filters["width"] = columns[:, WIDTHS]
    filters["score"] = columns[:, SCORES]

    for field, column in READING_FIELDS.items():
        margins.readings[field] = columns[:, column]

    sent = saved.array("margins_sent", links, LAGS, 5)  # the place, a column that was not used, and the readings
    margins.choices["count"] = columns[:, CHOICES]
    margins.choices["records"] = columns[:, CHOICES]
    margins.choices["places"] = sent[..., 0]
    margins.choices["readings"] = sent[..., 2:]
    margins.choices["lateness"] = saved.array("margins_lateness", links, LAGS)


def restore_older_accounts(saved: Snapshot, accounts: Any) -> None:
    columns = saved.array("accounts", len(accounts), len(ACCOUNT_FIELDS))
    for column, field in enumerate(ACCOUNT_FIELDS):
        accounts[field] = columns[:, column]
