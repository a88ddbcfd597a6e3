"""Hints: readings, such as an acknowledgement's SNR, that may foretell a link's signal. They may have any scale.

Each link scales and smooths its own readings. All links share one straight line from reading to signal, which tells a
new link where to start.
"""

import math
from typing import Annotated

from slopewise.compiled.jit import inner
from slopewise.compiled.types import Floats

SMOOTHING = (1.0, 0.4, 0.08)  # a new reading's weight in each smoothed one
SPEEDS = len(SMOOTHING)
FIRST_READINGS = 5  # from which their level and scale are taken, so that one of them may be wild
REPEATS = 12  # of one reading, that count as a new one
READING_MEMORY = 500.0  # readings that their mean and variance look back
WILD = 5.0  # standard deviations from that mean at which a reading is clipped
LINE_MEMORY = 5000.0  # records that the shared line looks back
FEWEST_FOR_LINE = 100  # records from which it is used


class Readings:
    """One link's readings. All but `latest` and `firsts` are measured from `anchor`."""

    count: float  # the number taken in, up to READING_MEMORY
    latest: float  # as it was given
    repeats: float  # the times that it has been given again
    firsts: Annotated[Floats, FIRST_READINGS]
    anchor: float  # the median of the first readings
    usual: float  # their mean
    variance: float  # 0 until they have a scale
    smoothed: Annotated[Floats, SPEEDS]


class Line:
    """The fading moments of reading and signal, over all links."""

    count: float  # of records, up to LINE_MEMORY
    mean_reading: float
    mean_signal: float
    reading_variance: float
    signal_variance: float
    covariance: float


@inner
def clear_readings(readings: Readings) -> None:
    readings.count = 0.0
    readings.repeats = 0.0
    readings.usual = 0.0
    readings.variance = 0.0
    readings.smoothed[:] = 0.0


@inner
def take_repeat(readings: Readings) -> None:
    """Take in that the latest reading was given again. It may be stale, so only a run of those counts as a new one."""
    readings.repeats += 1
    if readings.repeats % REPEATS == 0:
        _smooth(readings, readings.smoothed[0])


@inner
def _smooth(readings: Readings, reading: float) -> None:
    for speed in range(SPEEDS):
        readings.smoothed[speed] += SMOOTHING[speed] * (reading - readings.smoothed[speed])


@inner
def take_reading(readings: Readings, reading: float) -> None:
    """Take in a new reading. The first few only set the scale."""
    readings.latest = reading
    readings.repeats = 0.0
    if readings.count < FIRST_READINGS:
        readings.firsts[int(readings.count)] = reading
        readings.count += 1
        if readings.count == FIRST_READINGS:
            _scale_by_firsts(readings)
        return
    readings.count = min(readings.count + 1, READING_MEMORY)
    deviation = _clipped(reading - readings.anchor - readings.usual, readings.variance)
    tamed = readings.usual + deviation
    readings.usual += deviation / readings.count
    readings.variance += (deviation * (tamed - readings.usual) - readings.variance) / readings.count
    _smooth(readings, tamed)


@inner
def _clipped(deviation: float, variance: float) -> float:
    reach = WILD * math.sqrt(variance)
    return min(max(deviation, -reach), reach)


@inner
def _scale_by_firsts(readings: Readings) -> None:
    """Anchor readings at the median of the first five, and scale them by the second largest distance from it."""
    firsts = readings.firsts
    for _ in range(FIRST_READINGS):  # a bubble sort, since kernels may not allocate
        for k in range(FIRST_READINGS - 1):
            lower = min(firsts[k], firsts[k + 1])
            firsts[k + 1] = max(firsts[k], firsts[k + 1])
            firsts[k] = lower
    median = firsts[2]
    nearer_end = min(median - firsts[0], firsts[4] - median)
    readings.anchor = median
    readings.variance = max(nearer_end, median - firsts[1], firsts[3] - median, 1e-100) ** 2


@inner
def is_known(line: Line) -> bool:
    return line.count >= FEWEST_FOR_LINE and line.reading_variance > 0


@inner
def scale_by_line(readings: Readings, line: Line, reading: float) -> None:
    """Take in a link's first reading on the scale that other links' readings have."""
    readings.latest = reading
    readings.count = FIRST_READINGS
    readings.anchor = line.mean_reading + _clipped(reading - line.mean_reading, line.reading_variance)
    readings.variance = line.reading_variance


@inner
def slope_of(line: Line) -> float:
    return line.covariance / line.reading_variance


@inner
def signal_at(line: Line, reading: float) -> float:
    return line.mean_signal + slope_of(line) * (reading - line.mean_reading)


@inner
def scatter_about(line: Line) -> float:
    """Return the variance of the signals about the line."""
    return max(line.signal_variance - slope_of(line) * line.covariance, 0.0)


@inner
def is_telling(line: Line) -> bool:
    """Whether readings account for most of how signals have differed."""
    return is_known(line) and scatter_about(line) < line.signal_variance / 2


@inner
def add_point(line: Line, reading: float, signal: float) -> None:
    """Move the line toward a link's reading, and the signal that the link believes in."""
    line.count = min(line.count + 1, LINE_MEMORY)
    deviation = reading - line.mean_reading
    line.mean_reading += deviation / line.count
    signal_deviation = signal - line.mean_signal
    line.mean_signal += signal_deviation / line.count
    line.signal_variance += (signal_deviation * (signal - line.mean_signal) - line.signal_variance) / line.count
    line.reading_variance += (deviation * (reading - line.mean_reading) - line.reading_variance) / line.count
    line.covariance += (deviation * (signal - line.mean_signal) - line.covariance) / line.count
