"""Reading a table of true means, one row per episode and arm, to replay."""

from typing import Any

import numpy as np
import polars as pl

from slopewise.model.arms import Arms, mean_range
from slopewise.model.errors import InputError
from slopewise.model.types import Floats
from slopewise.reading.logs import read_history
from slopewise.reading.numbers import NumberReader
from slopewise.reading.sources import open_table

AXES = ("x", *(f"x{axis}" for axis in range(1, 100)))


def read_means(source: object, **arm_options: Any) -> tuple[Arms, Floats]:
    """Columns: episode, arm, mean; coordinates x1, x2, … and payoff if there are any."""
    table = open_table(source, ["episode", "arm", "mean"], [*AXES, "payoff"])
    batches = [batch for batch in table.batches if not batch.is_empty()]
    if not batches:
        raise InputError(f"{table.label} has no rows under its header")
    rows, numbers, family = (pl.concat(batches), NumberReader(table, None), arm_options.get("family", "bernoulli"))
    axes = [axis for axis in AXES if axis in rows.columns]
    numbers.survey(rows, [column for column in rows.columns if column in (*axes, "mean", "payoff")])
    values, (low, high) = numbers.read(rows, "mean"), mean_range(family)
    table.refuse(rows, (values < low) | (values > high), "mean", f"{{}} is outside the range of a {family} mean")
    payoff = "payoff" if "payoff" in rows.columns else None
    history = read_history(
        source, episode="episode", arm="arm", reward="mean", payoff=payoff, coords=axes or None, **arm_options
    )
    if (history.trials != 1).any():
        row, column = np.argwhere(history.trials != 1)[0]
        raise InputError(
            f"{table.label}: episode {history.episodes[row]!r} has {history.trials[row, column]} rows for arm "
            f"{history.arms.names[column]!r}; a table of means needs exactly one"
        )
    return history.arms, history.totals
