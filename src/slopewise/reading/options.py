"""The options of `read_history`, and their checks."""

import inspect
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

from slopewise.model import checks
from slopewise.model.arms import FAMILIES, Arms, Space
from slopewise.model.errors import InputError, unknown
from slopewise.reading.tuners import Runs, usual_options

Column = str | int


@dataclass(frozen=True)
class Options:
    """The arguments of `read_history`, which says what each means."""

    episode: Column | Sequence[Column] | None
    arm: Column | Sequence[Column] | None
    reward: Column | None
    trials: Column | None
    payoff: Column | None
    rate: Column | bool | None
    squares: Column | None
    coords: Column | Sequence[Column] | None
    period: Column | None
    features: Column | Sequence[Column] | None
    metrics: Column | Sequence[Column] | None
    split: str | Mapping[Any, float] | None
    randomised: bool | None
    success: str | Iterable[object] | None
    space: Space | None
    percent: bool | None
    cumulative: bool | None
    totals: str
    add_up: bool
    labels: bool
    rename: Mapping[str, str] | None
    missing: str
    missing_values: str | Iterable[object] | None
    header: bool
    wide: bool
    dayfirst: bool | None
    decimal: str | None
    separator: str | None
    encoding: str | None
    sheet: str | None
    arm_options: dict[str, Any]

    @property
    def family(self) -> str:
        """The family of the rewards."""
        if self.space is not None:
            return self.space.family
        return checks.one_of(self.arm_options.get("family", "bernoulli"), "family", FAMILIES)

    @property
    def variance(self) -> float | None:
        """The variance of the rewards, if it is stated."""
        if self.space is not None:
            return self.space.variance
        return self.arm_options.get("variance")

    @property
    def renamed(self) -> dict[str, str]:
        """`rename`, as text."""
        if not isinstance(self.rename, Mapping | None):
            raise InputError(f"rename must map spellings to the ones to use, not {self.rename!r}")
        return {str(old): str(new) for old, new in (self.rename or {}).items()}


def refuse_unknown(arm_options: Mapping[str, Any]) -> None:
    """Refuse a keyword that is neither an option of `read_history` nor one that it passes to `Arms`."""
    from_table = ("coords", "payoff", "names", "space", "reference")
    known = [name for name in inspect.signature(Arms).parameters if name not in from_table]
    own = [field.name for field in fields(Options) if field.name != "arm_options"]
    for option in arm_options.keys() - known:
        raise unknown("option", option, [*known, *own])


def for_tuner(options: Options, tasks: list[Runs]) -> Options:
    """Return the options with what a tuner's results imply, where they do not say otherwise."""
    arm_options = usual_options(tasks, options.space, options.arm_options, options.reward or options.rate)
    options = replace(options, arm_options=arm_options)
    if options.arm is None:
        options = replace(options, arm=tasks[0].settings)
    if isinstance(options.arm, list | tuple) and len(options.arm) == 1:  # a lone parameter's values are the names
        options = replace(options, arm=options.arm[0])
    if options.reward is None and options.rate is None:
        options = replace(options, reward=tasks[0].reward)
    if options.missing == "error":
        options = replace(options, missing="failed")
    return options


def refuse_conflicts(options: Options) -> None:
    """Refuse options that cannot go together, and those that name no outcome."""
    rate = options.rate
    if options.wide:
        columns = [options.reward, options.arm, options.payoff, options.squares, options.coords]
        if rate not in (None, False, True) or any(given is not None for given in columns):
            raise InputError("a `wide` table takes no column for arm, reward, rate, payoff, squares or coords")
    elif (options.reward is None) == (rate is None or rate is False):
        raise InputError("name the `arm` column, and one of outcomes: `reward` for sums, or `rate` for averages")
    if options.space is not None and (options.arm_options or not isinstance(options.space, Space)):
        raise InputError("`space` must be a Space, and has the scale, bounds, trend, family, goal and variance itself")
    if checks.one_of(options.cumulative, "cumulative", (None, True, False)) and options.trials is None:
        raise InputError("`cumulative` counts need their `trials`")
