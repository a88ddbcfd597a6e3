"""A batch's trials and rewards, checked row by row."""

import difflib
import re
import warnings
from dataclasses import dataclass, field

import polars as pl

from slopewise.model import checks
from slopewise.model.errors import InputError, some
from slopewise.reading.gaps import Gaps
from slopewise.reading.numbers import WORDS, NumberReader, trimmed
from slopewise.reading.table import CELL, METRIC, WEIGHT, Table

COUNTS = TRIALS, TOTAL, SCATTER = "\0trials", "\0total", "\0scatter"


_AVERAGE = r"(?i)%|percent|(?<![a-z])(?:rate|ratio|share|mean|average|avg|ctr|cvr|per)(?![a-z])"  # in a heading


def _answers(cells: pl.Series) -> pl.Series:
    return trimmed(cells).str.to_lowercase().str.replace(r"^(\d+)[.,]0+$", "$1")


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
    _largest: float = 0.0
    _fractions_of_many: bool = False
    _bare_rates: bool = False
    _has_many: bool = False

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

    def read(self, batch: pl.DataFrame, numbers: NumberReader, gaps: Gaps) -> pl.DataFrame:
        """The rows that have outcomes, with COUNTS."""
        batch = gaps.kept(batch, self.counts)
        trials = (
            numbers.read(batch, self.counts[0]) if self.counts else pl.ones(len(batch), eager=True) * (self.trials or 1)
        )
        for column in self.counts:
            numbers.table.refuse(batch, trials < 0, column, "{} trials is negative")
            broken = (trials != trials.floor()) | (trials > checks.MOST_TRIALS)
            numbers.table.refuse(batch, broken, column, "{} is not a whole number of trials")
        batch = batch.with_columns(trials.alias(TRIALS))
        if gaps.fails:
            texts = batch[self.column].cast(pl.String)
            failed = gaps.among(texts) | trimmed(texts).str.contains("(?i)^[-+]?inf(?:inity)?$").fill_null(False)
            failures = trials * failed * batch[WEIGHT]
            trials = trials * ~failed
            batch = batch.with_columns(failures.alias(METRIC), trials.alias(TRIALS))
            batch = batch.with_columns(
                batch[c].set(failed, "0" if batch[c].dtype == pl.String else 0)
                for c in self.columns[len(self.counts) :]
            )
        if self.is_rate and batch[self.column].dtype == pl.String:  # no trials have no rate
            batch = batch.with_columns(batch[self.column].set(trials == 0, "0"))
        batch = gaps.kept(batch, self.columns[len(self.counts) :])
        refuse = numbers.table.refuse
        column = self.column
        trials = batch[TRIALS]
        totals = self._totals(batch, numbers, trials, gaps.fails)
        timely = (trials > 0) | (not self.by_period)
        if self.family != "gaussian":
            refuse(batch, timely & (totals < 0), column, f"{{}} is negative, which a {self.family} reward cannot be")
        refuse(batch, timely & (trials == 0) & (totals != 0), column, "a reward of {} with no trials")
        if self.family == "bernoulli":
            refuse(batch, timely & (totals > trials * (1 + 1e-9)), column, self._too_large())
        scatter = trials * 0
        if self.squares is not None:
            least = totals**2 / trials.clip(1) * (trials > 0)
            scatter = numbers.read(batch, self.squares) - least
            refuse(batch, timely & (scatter < -1e-6 * least), self.squares, "{} is less than reward² / trials")
        elif self.family == "gaussian" and not self.variance_stated:
            refuse(batch, trials > 1, column, "a Gaussian sum of several trials needs `squares` or `variance`")
        counts = list(zip(COUNTS, (trials, totals, scatter), strict=True))
        for place, metric in enumerate(self.metrics):
            own = numbers.read(batch, metric, words=True)
            counts += [
                (f"{METRIC} {place}", own),
                (f"{METRIC} {place} squares", own**2 / trials.clip(1) * (trials > 0)),
            ]
        if self.metrics:
            counts.append((f"{METRIC} records", (trials > 0).cast(pl.Float64)))
        return batch.with_columns((values * batch[WEIGHT]).alias(name) for name, values in counts)

    def finish(self, table: Table) -> None:
        """The checks that need the whole table."""
        label = table.label
        part = table.parts[0]
        if absent := [word for word in self.success or () if _answers(pl.Series([word]))[0] not in self._answers_seen]:
            message = f"{label}: `success` names {some(absent)}"
            message += f", but the answers are {some(sorted(self._answers_seen))}"
            others = self._answers_seen - set(_answers(pl.Series(self.success, dtype=pl.String)))
            misspelt = any(difflib.get_close_matches(word.lower(), others, cutoff=0.75) for word in absent)
            if len(absent) == len(self.success or ()) or misspelt:
                raise InputError(message)
            warnings.warn(message, stacklevel=3)
        heading = part.header[part.places[self.column]] if self.column in part.places else ""
        if self._bare_rates and self.percent is None and re.search("(?i)%|percent|pct", heading):
            raise InputError(
                f"{label}: the rates under {heading!r} have no % sign. If they are out of 100, say so with `percent`; "
                "if they are shares of 1, with `percent=False`"
            )
        small = self._has_many and self._largest <= 1 and self.family in ("bernoulli", "poisson")
        if small or (self._fractions_of_many and re.search(_AVERAGE, heading)):
            raise InputError(
                f"{label}: the rewards under {heading!r} look like averages, not sums. If they are, give the column as "
                "`rate`; if they are sums, say so with `rate=False`"
            )

    def _totals(self, batch: pl.DataFrame, numbers: NumberReader, trials: pl.Series, fails: bool) -> pl.Series:
        refuse = numbers.table.refuse
        column = self.column
        cells = batch[self.column]
        distinct = cells.unique() if cells.dtype == pl.String else cells.clear()

        def among(marked: pl.Series) -> pl.Series:
            return cells.is_in(distinct.filter(marked).implode())

        answers = _answers(distinct.cast(pl.String))
        if self.success is not None:
            self._answers_seen.update(answers)
            return among(answers.is_in(_answers(pl.Series(self.success, dtype=pl.String)).implode())) * trials
        if fails:
            hint = "; if it stands for a failure, list it among the `missing_values`"
        elif self.family == "bernoulli":
            hint = "; if it is an answer, list those that mean yes as `success`"
        else:
            hint = ""
        values = numbers.read(batch, column, words=True, hint=hint)
        signed = among(answers.str.contains("[%％]"))
        if self.is_rate:
            if self.percent and not all(part.formats for part in numbers.table.parts) and (values <= 1).all():
                refuse(
                    batch, ~signed, column, "{} may be shown as a percentage already; drop `percent`, or save as xlsx"
                )
            if signed.any() and not self.percent and column not in numbers.table.numeric:
                problem = "{} has no % sign, though other rates have; if it is out of 100 too, say so with `percent`"
                refuse(batch, ~signed & (values != 0), column, problem)
            if not self.percent and any(
                column in p.percent or (column == CELL and p.percent) for p in numbers.table.parts
            ):
                refuse(
                    batch, values != 0, column, "{} is shown with a % sign; if it is out of 100, say so with `percent`"
                )
            self._bare_rates |= not signed.any()
            totals = values.zip_with(signed, values / (100 if self.percent else 1)) * trials
            return totals.round().zip_with((totals - totals.round()).abs() < 1e-9 * trials, totals)
        if len(distinct):
            refuse(batch, signed & (trials > 1), column, "{} is a percentage, not a sum; give this column as `rate`")
            values = values.zip_with(~among(answers.is_in(list(WORDS))), values * trials)  # "yes" for each trial
        if self.trials and self.is_rate is None:
            self._largest = max(self._largest, float(values.to_numpy().max(initial=0)))
            self._fractions_of_many |= bool(((values != values.floor()) & (trials >= 2)).any())
            self._has_many |= bool(((values != values.floor()) & (trials >= 10)).any())
        return values

    def _too_large(self) -> str:
        if self.is_rate:
            return "the rate {} is above 1; if rates are out of 100, say so with `percent`"
        if not self.trials:
            return "{} is above 1; for counts name the `trials` column, and for other rewards a `family`"
        return "{} successes are more than the row's trials"
