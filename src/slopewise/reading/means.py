"""Reading a table of true means, one row per episode and arm, to replay."""

from typing import Any

import numpy as np

from slopewise.compiled.types import Floats
from slopewise.model.arms import Arms, mean_range
from slopewise.model.errors import InputError
from slopewise.reading.header import Layout
from slopewise.reading.logs import read_history
from slopewise.reading.numbers import NumberReader
from slopewise.reading.sources import open_table

AXES = ("x", *(f"x{axis}" for axis in range(1, 100)))


def read_means(source: object, **arm_options: Any) -> tuple[Arms, Floats]:
    """Columns: episode, arm, mean; coordinates x1, x2, … and payoff if there are any."""
    table = open_table(source, Layout(["episode", "arm", "mean"], [*AXES, "payoff"]))
    present = table.parts[0].places
    family = arm_options.get("family", "bernoulli")
    axes = [axis for axis in AXES if axis in present]
    (low, high) = mean_range(family)
    numbers = NumberReader(table, None, present.keys() - {"episode", "arm"})
    for rows in table.batches():
        values = numbers.attempt(rows, "mean")
        table.refuse(rows, (values < low) | (values > high), "mean", f"{{}} is outside the range of a {family} mean")
    payoff = "payoff" if "payoff" in present else None
    history = read_history(
        source, episode="episode", arm="arm", reward="mean", payoff=payoff, coords=axes or None, **arm_options
    )
    if history.payoffs is not None:
        raise InputError(f"{table.label}: in a table of means, each arm has one payoff for all episodes")
    if (history.trials != 1).any():
        row, column = np.argwhere(history.trials != 1)[0]
        raise InputError(
            f"{table.label}: episode {history.episodes[row]!r} has {history.trials[row, column]} rows for arm "
            f"{history.arms.names[column]!r}; a table of means needs exactly one"
        )
    return history.arms, history.totals
