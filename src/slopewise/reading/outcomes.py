"""A batch's trials and rewards, checked row by row."""

import difflib
import re
from dataclasses import dataclass, field

import polars as pl

from slopewise.model import checks
from slopewise.model.errors import InputError, some, warn
from slopewise.reading.gaps import Gaps
from slopewise.reading.numbers import WORDS, NumberReader, trimmed
from slopewise.reading.table import CELL, METRIC, WEIGHT, Table

TRIALS = "\0trials"  # the column of a row's trials
TOTAL = "\0total"  # the column of the sum of its rewards
SCATTER = "\0scatter"  # the column of their squared deviations from the row's mean, summed
COUNTS = (TRIALS, TOTAL, SCATTER)

_AVERAGE = r"(?i)%|percent|(?<![a-z])(?:rate|ratio|share|mean|average|avg|ctr|cvr|per)(?![a-z])"  # in a heading


def _answers(cells: pl.Series) -> pl.Series:
    """Return cells in the form in which answers are compared: trimmed, in lower case, and with 1.0 as 1."""
    return trimmed(cells).str.to_lowercase().str.replace(r"^(\d+)[.,]0+$", "$1")


def _lowest_sum_of_squares(totals: pl.Series, trials: pl.Series) -> pl.Series:
    """Return the sum of squares that a row has if all its trials gave the same reward."""
    return totals**2 / trials.clip(1) * (trials > 0)


def _among(cells: pl.Series, values: pl.Series) -> pl.Series:
    return cells.is_in(values.implode())


@dataclass
class OutcomeColumns:
    """Which columns hold the outcomes, and in what form."""

    column: str
    is_rate: bool | None  # None if the user has not said, and it is taken for a sum
    trials: str | int  # a column, or the same number in every row; 0 if none was given
    squares: str | None
    success: list[str] | None
    percent: bool | None
    family: str
    variance_stated: bool
    by_period: bool  # then a row without trials may hold late outcomes
    metrics: list[str]
    _answers_seen: set[str] = field(default_factory=set)
    _largest: float = 0.0  # the largest reward of a row
    _fractions_of_several: bool = False  # whether a row of 2 trials or more has a reward that is not whole
    _bare_rates: bool = False  # whether a batch of rates had no % sign
    _fractions_of_many: bool = False  # whether a row of 10 trials or more has a reward that is not whole

    def __post_init__(self) -> None:
        if self.is_rate and (not self.trials or self.success is not None):
            raise InputError("a `rate` needs the `trials` that it is a rate of, and takes no `success`")
        if self.percent and not self.is_rate:
            raise InputError("`percent` applies to a `rate` only")
        self.counts = [self.trials] if isinstance(self.trials, str) else []
        self.sums: list[str] = []
        if self.trials and not self.is_rate and self.family in ("bernoulli", "poisson"):
            self.sums.append(self.column)
        self.columns = list(dict.fromkeys([*self.counts, self.column, *filter(None, [self.squares]), *self.metrics]))
        self._outcome_columns = self.columns[len(self.counts) :]

    def read(self, batch: pl.DataFrame, numbers: NumberReader, gaps: Gaps) -> pl.DataFrame:
        """Return the rows that have outcomes, with the columns of COUNTS and those of the metrics."""
        batch = gaps.kept(batch, self.counts)
        batch = batch.with_columns(self._trials(batch, numbers).alias(TRIALS))
        if gaps.fails:
            batch = self._with_failures_apart(batch, gaps)
        if self.is_rate and batch[self.column].dtype == pl.String:  # a row without trials has no rate
            batch = batch.with_columns(batch[self.column].set(batch[TRIALS] == 0, "0"))
        batch = gaps.kept(batch, self._outcome_columns)
        trials = batch[TRIALS]
        totals = self._totals(batch, numbers, trials, gaps.fails)
        # Late outcomes belong to another row's trials, so they cannot be checked against their own row's.
        timely = (trials > 0) | (not self.by_period)
        self._check_totals(batch, numbers.table, totals, timely)
        scatter = self._scatter(batch, numbers, totals, timely)
        counts = {TRIALS: trials, TOTAL: totals, SCATTER: scatter} | self._metric_counts(batch, numbers)
        return batch.with_columns((values * batch[WEIGHT]).alias(name) for name, values in counts.items())

    def _trials(self, batch: pl.DataFrame, numbers: NumberReader) -> pl.Series:
        """Return each row's trials, which must be a whole number and not negative."""
        if not isinstance(self.trials, str):
            return pl.ones(len(batch), eager=True) * (self.trials or 1)
        trials = numbers.read(batch, self.trials)
        numbers.table.refuse(batch, trials < 0, self.trials, "{} trials is negative")
        broken = (trials != trials.floor()) | (trials > checks.MOST_TRIALS)
        numbers.table.refuse(batch, broken, self.trials, "{} is not a whole number of trials")
        return trials

    def _with_failures_apart(self, batch: pl.DataFrame, gaps: Gaps) -> pl.DataFrame:
        """Return the batch with each failed row's trials moved to the column METRIC, and its outcomes set to 0."""
        trials = batch[TRIALS]
        texts = batch[self.column].cast(pl.String)
        failed = gaps.among(texts) | trimmed(texts).str.contains("(?i)^[-+]?inf(?:inity)?$").fill_null(False)
        failures = trials * failed * batch[WEIGHT]
        batch = batch.with_columns(failures.alias(METRIC), (trials * ~failed).alias(TRIALS))
        zeroed = []
        for column in self._outcome_columns:
            cells = batch[column]
            zero: str | int = "0" if cells.dtype == pl.String else 0
            zeroed.append(cells.set(failed, zero))
        return batch.with_columns(zeroed)

    def _check_totals(self, batch: pl.DataFrame, table: Table, totals: pl.Series, timely: pl.Series) -> None:
        """Refuse a sum of rewards that the family cannot give in the row's trials."""
        refuse = table.refuse
        column = self.column
        trials = batch[TRIALS]
        if self.family != "gaussian":
            refuse(batch, timely & (totals < 0), column, f"{{}} is negative, which a {self.family} reward cannot be")
        refuse(batch, timely & (trials == 0) & (totals != 0), column, "a reward of {} with no trials")
        if self.family == "bernoulli":
            refuse(batch, timely & (totals > trials * (1 + 1e-9)), column, self._too_large())

    def _scatter(self, batch: pl.DataFrame, numbers: NumberReader, totals: pl.Series, timely: pl.Series) -> pl.Series:
        """Return each row's sum of squared deviations from its mean, or 0 without a column of squares."""
        refuse = numbers.table.refuse
        trials = batch[TRIALS]
        if self.squares is None:
            if self.family == "gaussian" and not self.variance_stated:
                refuse(batch, trials > 1, self.column, "a Gaussian sum of several trials needs `squares` or `variance`")
            return trials * 0
        least = _lowest_sum_of_squares(totals, trials)
        scatter = numbers.read(batch, self.squares) - least
        refuse(batch, timely & (scatter < -1e-6 * least), self.squares, "{} is less than reward² / trials")
        return scatter

    def _metric_counts(self, batch: pl.DataFrame, numbers: NumberReader) -> dict[str, pl.Series]:
        """Return each metric's sums and squares, and which rows count as records, by the name of their column."""
        trials = batch[TRIALS]
        counts = {}
        for place, metric in enumerate(self.metrics):
            totals = numbers.read(batch, metric, words=True)
            counts[f"{METRIC} {place}"] = totals
            counts[f"{METRIC} {place} squares"] = _lowest_sum_of_squares(totals, trials)
        if self.metrics:
            counts[f"{METRIC} records"] = (trials > 0).cast(pl.Float64)
        return counts

    def finish(self, table: Table) -> None:
        """Make the checks that need the whole table."""
        label = table.label
        part = table.parts[0]
        success = self.success or []
        absent = [answer for answer in success if _answers(pl.Series([answer]))[0] not in self._answers_seen]
        if absent:
            message = f"{label}: `success` names {some(absent)}"
            message += f", but the answers are {some(sorted(self._answers_seen))}"
            others = self._answers_seen - set(_answers(pl.Series(success, dtype=pl.String)))
            misspelt = any(difflib.get_close_matches(answer.lower(), others, cutoff=0.75) for answer in absent)
            if len(absent) == len(success) or misspelt:
                raise InputError(message)
            warn(message)
        heading = ""
        if self.column in part.places:
            heading = part.header[part.places[self.column]]
        if self._bare_rates and self.percent is None and re.search("(?i)%|percent|pct", heading):
            raise InputError(
                f"{label}: the rates under {heading!r} have no % sign. If they are out of 100, say so with `percent`; "
                "if they are shares of 1, with `percent=False`"
            )
        small = self._fractions_of_many and self._largest <= 1 and self.family in ("bernoulli", "poisson")
        if small or (self._fractions_of_several and re.search(_AVERAGE, heading)):
            raise InputError(
                f"{label}: the rewards under {heading!r} look like averages, not sums. If they are, give the column as "
                "`rate`; if they are sums, say so with `rate=False`"
            )

    def _totals(self, batch: pl.DataFrame, numbers: NumberReader, trials: pl.Series, fails: bool) -> pl.Series:
        """Return each row's sum of rewards, whether its cell is an answer, a rate or a sum."""
        column = self.column
        cells = batch[column]
        if cells.dtype == pl.String:
            distinct = cells.unique()
        else:
            distinct = cells.clear()
        answers = _answers(distinct.cast(pl.String))
        if self.success is not None:
            self._answers_seen.update(answers)
            is_success = _among(answers, _answers(pl.Series(self.success, dtype=pl.String)))
            return _among(cells, distinct.filter(is_success)) * trials
        if fails:
            hint = "; if it stands for a failure, list it among the `missing_values`"
        elif self.family == "bernoulli":
            hint = "; if it is an answer, list those that mean yes as `success`"
        else:
            hint = ""
        values = numbers.read(batch, column, words=True, hint=hint)
        has_percent_sign = _among(cells, distinct.filter(answers.str.contains("[%％]")))
        if self.is_rate:
            self._check_percent_signs(batch, numbers.table, values, has_percent_sign)
            self._bare_rates |= not has_percent_sign.any()
            scale = 100 if self.percent else 1
            totals = values.zip_with(has_percent_sign, values / scale) * trials
            return totals.round().zip_with((totals - totals.round()).abs() < 1e-9 * trials, totals)
        if len(distinct):
            problem = "{} is a percentage, not a sum; give this column as `rate`"
            numbers.table.refuse(batch, has_percent_sign & (trials > 1), column, problem)
            is_yes_or_no = _among(cells, distinct.filter(answers.is_in(list(WORDS))))
            values = values.zip_with(~is_yes_or_no, values * trials)  # "yes" for each trial
        if self.trials and self.is_rate is None:  # note the signs of averages that are taken for sums
            is_fraction = values != values.floor()
            self._largest = max(self._largest, float(values.to_numpy().max(initial=0)))
            self._fractions_of_several |= bool((is_fraction & (trials >= 2)).any())
            self._fractions_of_many |= bool((is_fraction & (trials >= 10)).any())
        return values

    def _check_percent_signs(self, batch: pl.DataFrame, table: Table, rates: pl.Series, has_sign: pl.Series) -> None:
        """Refuse a rate that could be out of 100 as well as out of 1."""
        column = self.column
        if self.percent:
            if not all(part.formats for part in table.parts) and (rates <= 1).all():
                problem = "{} may be shown as a percentage already; drop `percent`, or save as xlsx"
                table.refuse(batch, ~has_sign, column, problem)
            return
        if has_sign.any() and column not in table.numeric:
            problem = "{} has no % sign, though other rates have; if it is out of 100 too, say so with `percent`"
            table.refuse(batch, ~has_sign & (rates != 0), column, problem)
        if any(column in part.percent or (column == CELL and part.percent) for part in table.parts):
            problem = "{} is shown with a % sign; if it is out of 100, say so with `percent`"
            table.refuse(batch, rates != 0, column, problem)

    def _too_large(self) -> str:
        if self.is_rate:
            return "the rate {} is above 1; if rates are out of 100, say so with `percent`"
        if not self.trials:
            return "{} is above 1; for counts name the `trials` column, and for other rewards a `family`"
        return "{} successes are more than the row's trials"
