"""The kernels of a moving link, against plain formulas in matrices."""

import copy
import math

import numpy as np
import pytest
from scipy.special import expit

import slopewise as sw
from slopewise.links import filters, hints, ladders, margins, tracking

BITS = np.linspace(0.5, 5, 16)
THRESHOLDS = 10 * np.log10(2**BITS - 1)
ARMS = sw.Arms(BITS, payoff=BITS, trend="decreasing")


def steps(packets):
    """Yield a link's margins after each choice, the choice, the share that arrived, and those after the record."""
    fleet = sw.Fleet(ARMS, 1, seed=0)
    rng = np.random.default_rng(0)
    for signal in 8 + rng.normal(size=100):
        (arm,) = fleet.choose([0], hints=[signal])
        before = copy.deepcopy(fleet._tracks)
        won = rng.binomial(packets, expit(2 * (signal - THRESHOLDS[arm])))
        changes = fleet.changes[0]
        fleet.record([0], [arm], [won], packets)
        if fleet.changes[0] == changes:
            yield before, arm, won / packets, fleet._tracks


def design(tracks):
    """Return the row that turns a filter's state into the signal."""
    return np.r_[1, 1, 0, tracks.margins.readings["smoothed"][0]]


def drifted(kalman, reading_variance):
    """Return the quickest filter's mean and covariance one record on."""
    fade_kept = math.exp(-1 / margins.REVERSIONS[-1])
    ceiling_kept = math.exp(-1 / filters.CEILING_REVERSION)
    weight_noise = filters.WEIGHT_STEP**2 / reading_variance if reading_variance else 0
    motion = np.diag([1, fade_kept, ceiling_kept, 1, 1, 1])
    noise = [
        filters.LEVEL_STEP**2,
        margins.STEPS[-1] ** 2 * margins.REVERSIONS[-1] / 2 * (1 - fade_kept**2),
        filters.CEILING_STD**2 * (1 - ceiling_kept**2),
        *[weight_noise] * 3,
    ]
    usual = np.array([0, 0, filters.USUAL_CEILING, 0, 0, 0])
    return usual + motion @ (kalman["state"] - usual), motion @ kalman["covariance"] @ motion + np.diag(noise)


@pytest.mark.parametrize("packets", [1, 16])
def test_a_filter_matches_an_extended_kalman_filter(packets):
    for before, arm, arrived, after in steps(packets):
        kalman = before.margins.filters[0, -1]
        mean, covariance = drifted(kalman, before.margins.readings["variance"][0])
        row = design(before)
        offset, offset_variance = before.margins.offsets[0, :, arm]
        most = before.margins.ladders.variances[arm]
        offset_variance = min(offset_variance + margins.OFFSET_STEP**2 * most, most)
        unknown = row @ covariance @ row + offset_variance
        scale = math.sqrt(kalman["width"] ** 2 + unknown) / 1.7
        clear = expit((row @ mean + offset - before.margins.ladders.thresholds[arm]) / scale)
        chance = expit(mean[2]) * clear
        gradient = chance * (1 - clear) / scale * row
        gradient[2] = chance * (1 - expit(mean[2]))
        explained = gradient @ covariance @ gradient + gradient[0] ** 2 * offset_variance
        state = before.state[0]
        burstiness = max(1 - (state["within"] + 0.2 * 0.15) / (state["whole"] + 0.2), 0)
        trials = packets / (1 + (packets - 1) * burstiness)
        together = filters.SHARPNESS * (unknown / (kalman["width"] ** 2 + unknown)) ** 2
        noise = max(chance * (1 - chance) - explained, 0.1 * explained) * (together + (1 - together) / trials)
        gain = covariance @ gradient / (explained + noise)

        updated = after.margins.filters[0, -1]
        expected = mean + gain * (arrived - chance)
        expected[2] = np.clip(expected[2], filters.LOWEST_CEILING, filters.HIGHEST_CEILING)
        assert updated["state"] == pytest.approx(expected)
        assert updated["covariance"] == pytest.approx(covariance - np.outer(gain, gradient @ covariance))


def test_a_choice_matches_a_plain_formula():
    checked = 0
    for tracks, _, _, _ in list(steps(16))[1:]:
        if tracks.state["counts_score"][0] < tracks.state["margins_score"][0] - tracking.REFUTED:
            continue  # its counts have the say
        scores = tracks.margins.filters["score"][0]
        kalman = tracks.margins.filters[0, np.flatnonzero(scores == scores.min())[-1]]
        row = design(tracks)
        variance = row @ kalman["covariance"] @ row
        offsets, offset_variances = tracks.margins.offsets[0, :, : len(BITS)]
        hoped = (
            row @ kalman["state"]
            + margins.SIGNAL_OPTIMISM * math.sqrt(variance)
            + offsets
            + margins.OFFSET_OPTIMISM * np.sqrt(offset_variances)
        )
        above = (hoped - tracks.margins.ladders.thresholds) / np.sqrt(
            kalman["width"] ** 2 + variance + offset_variances
        )
        assert tracks.state["chosen"][0] == (BITS * expit(1.7 * above + margins.THINNING * above**3)).argmax()
        checked += 1
    assert checked > 50


def test_the_first_readings_set_the_scale_though_one_is_wild():
    fleet = sw.Fleet(ARMS, 1)
    for reading in (-9999, -80, -77, -84, -79):
        fleet.choose([0], hints=[reading])
    readings = fleet._tracks.margins.readings[0]
    assert (readings.anchor, readings.variance) == (-80, 4**2)


def test_the_shared_line_is_that_of_least_squares():
    line = sw.Fleet(ARMS, 1)._tracks.margins.line[0]
    rng = np.random.default_rng(0)
    readings = rng.normal(-70, 5, 300)
    signals = 0.8 * readings + rng.normal(size=300)
    for reading, signal in zip(readings, signals, strict=True):
        hints.add_point(line, reading, signal)
    fit = np.polyfit(readings, signals, 1)
    assert hints.signal_at(line, -60) == pytest.approx(np.polyval(fit, -60))
    assert hints.scatter_about(line) == pytest.approx((signals - np.polyval(fit, readings)).var())


def test_a_ladder_with_twice_the_payoff_starts_three_decibels_up():
    payoff = np.r_[BITS[:8], 2 * BITS[:8]]
    arms = sw.Arms(payoff, payoff=payoff, names=range(16), groups=[1] * 8 + [2] * 8, trend="decreasing")
    first, second = ladders.ladders_of(arms).thresholds.reshape(2, 8)
    assert first[[0, -1]] == pytest.approx([0, 24])
    assert second - first == pytest.approx(10 * math.log10(2))


def test_a_reading_that_stays_the_same_is_believed_in_the_end():
    fleet = sw.Fleet(ARMS, 1)
    for reading in [18, 22, 19, 21, 20] + [23] * 600:
        fleet.choose([0], hints=[reading])
    assert fleet._tracks.margins.readings[0].smoothed == pytest.approx([3, 3, 3], abs=0.1)
