"""Reading a log of past trials into a History."""

import inspect
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from slopewise.model import checks
from slopewise.model.arms import FAMILIES, MOST_ARMS, Arms
from slopewise.model.counts import between
from slopewise.model.errors import InputError, some, unknown
from slopewise.model.history import History, from_counts
from slopewise.model.types import AnyName, Floats, Ints
from slopewise.reading.labels import Keys, arm_names, check_renamed, episode_names
from slopewise.reading.numbers import NumberReader
from slopewise.reading.outcomes import OutcomeColumns
from slopewise.reading.sources import open_table
from slopewise.reading.table import ROW

MOST_CELLS = 5_000_000  # episodes × arms
MOST_EPISODES = 1_000_000
SPELLINGS = 3  # until names are parsed, one arm may stand under several spellings


class _Cells(NamedTuple):
    """A batch, summed by episode and arm as they are spelt."""

    episodes: Any
    arms: Any
    trials: Floats
    totals: Floats
    scatter: Floats | None


def read_history(
    source: object,
    *,
    episode: str | Sequence[str],
    arm: str | Sequence[str],
    reward: str | None = None,
    trials: str | None = None,
    payoff: str | None = None,
    rate: str | None = None,
    squares: str | None = None,
    coords: str | Sequence[str] | None = None,
    success: str | Iterable[object] | None = None,
    percent: bool = False,
    labels: bool = False,
    rename: Mapping[str, str] | None = None,
    decimal: str | None = None,
    separator: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
    **arm_options: Any,
) -> History:
    """Read a CSV, TSV, xlsx, Parquet or JSON Lines file, or a pandas or Polars frame.

    Args:
        episode, arm: a column, or a list of them for names that are tuples.
        reward: the sum of rewards over the row's trials.
        rate: in place of `reward`, the average over the row's trials; `percent` if it is out of 100.
        trials: the row's trials; without it, each row is one.
        payoff, coords: columns with one value per arm. Numeric arms are their own coordinates.
        squares: the sum of squared Gaussian rewards.
        success: the answers in `reward` that count as 1; all others count as 0.
        labels: keep arms as text, without coordinates, even if they look like numbers.
        rename: spellings of an episode or arm, each mapped to the one to use.
        decimal, separator, encoding, sheet: settle what cannot be told from the file.
        arm_options: passed to `Arms`: scale, bounds, trend, family, goal, variance.

    Raises InputError, naming the row and column, for any cell that cannot be read.
    """
    known = [name for name in inspect.signature(Arms).parameters if name not in ("coords", "payoff", "names")]
    for option in arm_options.keys() - known:
        raise unknown("option", option, [*known, *list(inspect.signature(read_history).parameters)[1:-1]])
    episode_columns, arm_columns = _columns(episode, "episode"), _columns(arm, "arm")
    single = {"reward": reward, "rate": rate, "trials": trials, "squares": squares, "payoff": payoff}
    for option, column in single.items():
        if column is not None and not isinstance(column, str):
            raise InputError(f"{option} must be one column's name, not {column!r}")
    if rename is not None and not isinstance(rename, Mapping):
        raise InputError(f"rename must map spellings to the ones to use, not {rename!r}")
    axes = None if coords is None else _columns(coords, "coords")
    traits = ([] if payoff is None else [payoff]) + (axes or [])
    outcomes = _outcome_columns(reward, rate, trials, squares, success, percent, arm_options)
    measures = [name for name in (outcomes.column, trials, squares) if name is not None]
    wanted = list(dict.fromkeys([*episode_columns, *arm_columns, *traits, *measures]))
    table = open_table(source, wanted, separator=separator, encoding=encoding, sheet=sheet)
    numbers = NumberReader(table, decimal, *outcomes.whole_columns())
    episode_keys, arm_keys = Keys(table, episode_columns), Keys(table, arm_columns + traits)
    pieces = []
    for batch in table.batches:
        if not batch.is_empty():
            episodes, arms = episode_keys.numbers_of(batch), arm_keys.numbers_of(batch)
            _check_size(table.label, episode_columns, len(episode_keys), arm_columns, len(arm_keys), SPELLINGS)
            numbers.survey(batch, [*([] if labels else arm_columns), *traits, *measures])
            pieces.append(_summed(episodes, arms, *outcomes.read(batch, numbers), outcomes.family == "gaussian"))
    if not pieces:
        raise InputError(f"{table.label} has no rows under its header")
    outcomes.finish(table.label)

    rename = {str(old): str(new) for old, new in (rename or {}).items()}
    check_renamed(rename, episode_keys, arm_keys)
    spelt_episodes = _joined([episode_names(episode_keys, column, rename) for column in episode_columns], episode)
    spelt_arms = _joined([arm_names(arm_keys, c, rename, None if labels else numbers) for c in arm_columns], arm)
    rows = {name: row for row, name in enumerate(dict.fromkeys(spelt_episodes))}
    _check_size(table.label, episode_columns, len(rows), arm_columns, len(set(spelt_arms)), 1)
    found = _arms(arm_keys, numbers, spelt_arms, payoff, axes, arm_options)
    row_of, column_of = (np.array([rows[n] for n in spelt_episodes]), np.array([found.position(n) for n in spelt_arms]))
    return from_counts(found, _gathered(pieces, row_of, column_of, (len(rows), len(found))), rows)


def _columns(given: object, what: str) -> list[str]:
    names = [given] if isinstance(given, str) else given
    if not isinstance(names, list | tuple) or not names or not all(isinstance(name, str) for name in names):
        raise InputError(f"{what} must be a column's name or a list of them, not {given!r}")
    return list(names)


def _outcome_columns(
    reward: str | None,
    rate: str | None,
    trials: str | None,
    squares: str | None,
    success: str | Iterable[object] | None,
    percent: bool,
    arm_options: Mapping[str, Any],
) -> OutcomeColumns:
    column = rate if reward is None else reward
    if column is None or (reward is not None and rate is not None):
        raise InputError("name one column of outcomes: `reward` for sums, or `rate` for averages")
    if rate is not None and (trials is None or success is not None):
        raise InputError("a `rate` needs the `trials` column that it is a rate of, and takes no `success`")
    if percent and rate is None:
        raise InputError("`percent` applies to a `rate` column only")
    family = checks.one_of(arm_options.get("family", "bernoulli"), "family", FAMILIES)
    if squares is not None and family != "gaussian":
        raise InputError("`squares` applies to the gaussian `family` only")
    if success is not None and (isinstance(success, str) or not isinstance(success, Iterable)):
        success = [success]
    answers = None if success is None else list(map(str, success))
    stated = arm_options.get("variance") is not None
    return OutcomeColumns(column, rate is not None, trials, squares, answers, percent, family, stated)


def _check_size(label: str, episode: list[str], episodes: int, arm: list[str], arms: int, slack: int) -> None:
    if arms > MOST_ARMS * slack:
        raise InputError(
            f"{label}: column {some(arm)} names at least {arms:,} arms, and the limit is {MOST_ARMS:,}. "
            "Is it a column of unique ids?"
        )
    if episodes > MOST_EPISODES or episodes * arms > MOST_CELLS * slack:
        raise InputError(
            f"{label}: at least {episodes:,} episodes (column {some(episode)}) × "
            f"{arms:,} arms (column {some(arm)}) is over "
            f"the limit of {MOST_CELLS:,} cells or {MOST_EPISODES:,} episodes. Is one of them a column of unique ids?"
        )


def _joined(columns: list[list[AnyName]], given: object) -> list[AnyName]:
    return columns[0] if isinstance(given, str) else list(zip(*columns, strict=True))


def _summed(episodes: Ints, arms: Ints, trials: Floats, totals: Floats, scatter: Floats | None, spread: bool) -> _Cells:
    width = arms.max() + 1
    cells, where = np.unique(episodes * width + arms, return_inverse=True)
    counts, sums, scatters = np.bincount(where, trials), np.bincount(where, totals), None
    if spread and scatter is not None:
        apart = totals / np.maximum(trials, 1) - (sums / np.maximum(counts, 1))[where]
        scatters = np.bincount(where, scatter + trials * apart**2)
    return _Cells((cells // width).astype(np.int32), (cells % width).astype(np.int16), counts, sums, scatters)  # type: ignore[arg-type]


def _gathered(pieces: list[_Cells], rows: Ints, columns: Ints, shape: tuple[int, int]) -> Floats:
    spread = pieces[0].scatter is not None
    trials, totals, scatter = counts = np.zeros((3, *shape))
    while pieces:
        piece = pieces.pop()
        piece = _summed(rows[piece.episodes], columns[piece.arms], piece.trials, piece.totals, piece.scatter, spread)
        at = piece.episodes, piece.arms
        if spread:
            scatter[at] += piece.scatter + between(trials[at], totals[at], piece.trials, piece.totals)
        trials[at] += piece.trials
        totals[at] += piece.totals
    return counts


def _arms(
    keys: Keys, numbers: NumberReader, spelt: list[AnyName], payoff: str | None, coords: list[str] | None, options: Any
) -> Arms:
    def per_arm(column: str) -> dict[AnyName, float]:
        values: dict[AnyName, tuple[float, int]] = {}
        for name, value, row in zip(spelt, numbers.read(keys.seen, column), keys.seen[ROW], strict=True):
            earlier, earlier_row = values.setdefault(name, (value, row))
            if earlier != value:
                raise keys.table.fault(
                    row, column, f"arm {name!r} has {value:g} here but {earlier:g} in row {earlier_row}"
                )
            if value < 0 and column == payoff:
                raise keys.table.fault(row, column, f"the payoff {value:g} is negative")
        return {name: value for name, (value, _) in values.items()}

    names = list(dict.fromkeys(spelt))
    points: Any = None
    if coords is not None:
        axes = list(map(per_arm, coords))
        points = [[axis[name] for axis in axes] for name in names]
    elif not any(isinstance(part, str) for part in (names[0] if isinstance(names[0], tuple) else names[:1])):
        points = names = sorted(names)
    payoffs = None if payoff is None else per_arm(payoff)
    return Arms(points, names=names, payoff=None if payoffs is None else [payoffs[name] for name in names], **options)
