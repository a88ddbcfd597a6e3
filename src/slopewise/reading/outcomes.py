"""A batch's trials and rewards, checked row by row."""

import warnings
from dataclasses import dataclass, field

import polars as pl

from slopewise.model import checks
from slopewise.model.errors import InputError, some
from slopewise.model.types import Floats
from slopewise.reading.labels import MISSING
from slopewise.reading.numbers import WORDS, NumberReader, trimmed


def _answers(cells: pl.Series) -> pl.Series:
    return trimmed(cells).str.to_lowercase().str.replace(r"^(\d+)[.,]0+$", "$1")


@dataclass
class OutcomeColumns:
    """Which columns hold the outcomes, and in what form."""

    column: str
    is_rate: bool
    trials: str | None
    squares: str | None
    success: list[str] | None
    percent: bool
    family: str
    variance_stated: bool
    _answers_seen: set[str] = field(default_factory=set)
    _largest: float = 0.0
    _fractions_of_many: bool = False

    def whole_columns(self) -> tuple[list[str], list[str]]:
        """The columns that must be whole numbers, and those that mostly are."""
        counted = self.trials is not None and not self.is_rate and self.family in ("bernoulli", "poisson")
        return [] if self.trials is None else [self.trials], [self.column] * counted

    def read(self, batch: pl.DataFrame, numbers: NumberReader) -> tuple[Floats, Floats, Floats]:
        """Each row's trials, total and scatter."""
        refuse, column = numbers.table.refuse, self.column
        trials = pl.repeat(1.0, len(batch), eager=True)
        if self.trials is not None:
            trials = numbers.read(batch, self.trials)
            refuse(batch, trials < 0, self.trials, "{} trials is negative")
            refuse(
                batch,
                (trials % 1 != 0) | (trials > checks.MOST_TRIALS),
                self.trials,
                "{} is not a whole number of trials",
            )
        totals = self._totals(batch, numbers, trials)
        if self.family != "gaussian":
            refuse(batch, totals < 0, column, f"{{}} is negative, which a {self.family} reward cannot be")
        refuse(batch, (trials == 0) & (totals != 0), column, "a reward of {} with no trials")
        if self.family == "bernoulli":
            refuse(batch, totals > trials * (1 + 1e-9), column, self._too_large())
        scatter = trials * 0
        if self.squares is not None:
            least = totals**2 / trials.clip(1)
            scatter = numbers.read(batch, self.squares) - least
            refuse(batch, scatter < -1e-6 * least, self.squares, "{} is less than reward² / trials")
        elif self.family == "gaussian" and not self.variance_stated and self.trials is not None:
            refuse(batch, trials > 1, self.trials, "a Gaussian sum of {} trials needs `squares` or `variance`")
        return trials.to_numpy(), totals.to_numpy(), scatter.clip(0).to_numpy()

    def finish(self, label: str) -> None:
        """The checks that need the whole table."""
        if absent := [word for word in self.success or () if _answers(pl.Series([word]))[0] not in self._answers_seen]:
            message = f"{label}, column {self.column!r}: `success` names {some(absent)}"
            message += f", but it has {some(sorted(self._answers_seen))}"
            if len(absent) == len(self.success or ()):
                raise InputError(message)
            warnings.warn(message, stacklevel=3)
        if self._fractions_of_many and self._largest <= 1 and self.family == "bernoulli":
            warnings.warn(
                f"{label}, column {self.column!r} is read as sums, yet never exceeds 1; "
                "if it is a share, give it as `rate`",
                stacklevel=3,
            )

    def _totals(self, batch: pl.DataFrame, numbers: NumberReader, trials: pl.Series) -> pl.Series:
        refuse, column = numbers.table.refuse, self.column
        if self.success is not None:
            answers = _answers(batch[column])
            refuse(batch, answers == "", column, "the cell is empty")
            refuse(batch, answers.str.contains(f"^(?:{MISSING})$"), column, "{} stands for a missing answer")
            self._answers_seen.update(answers.unique())
            return answers.is_in(_answers(pl.Series(self.success)).implode()).cast(pl.Float64) * trials
        if self.is_rate:  # no trials have no rate
            batch = batch.with_columns(pl.when(trials == 0).then(pl.lit("0")).otherwise(pl.col(column)).alias(column))
        values = numbers.read(
            batch, column, words=True, hint="; if it is an answer, list those that mean yes as `success`"
        )
        signed = batch[column].str.contains("%", literal=True)
        if self.is_rate:
            if signed.any() and not self.percent:
                problem = "{} has no % sign, though other rates have; if it is out of 100 too, say so with `percent`"
                refuse(batch, ~signed & (values != 0), column, problem)
            totals = values.zip_with(signed, values / (100 if self.percent else 1)) * trials
            return totals.round().zip_with((totals - totals.round()).abs() < 1e-9 * trials, totals)
        refuse(batch, signed & (trials > 1), column, "{} is a percentage, not a sum; give this column as `rate`")
        if self.trials is not None:  # "yes" beside a count says yes for each of them
            values = values.zip_with(~_answers(batch[column]).is_in(list(WORDS)), values * trials)
        self._largest = max(self._largest, float(values.to_numpy().max()))
        self._fractions_of_many |= bool(((values % 1 != 0) & (trials >= 10)).any())
        return values

    def _too_large(self) -> str:
        if self.is_rate:
            return "the rate {} is above 1; if rates are out of 100, say so with `percent`"
        if self.trials is None:
            return "{} is above 1; for counts name the `trials` column, and for other rewards a `family`"
        return "{} successes are more than the row's trials"
