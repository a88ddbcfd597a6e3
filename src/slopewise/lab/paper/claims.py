"""A claim of the paper, and the rule by which it is judged."""

import math
from dataclasses import dataclass

from slopewise.lab.intervals import Estimate
from slopewise.lab.panels import Panel


@dataclass(frozen=True)
class Claim:
    """A claim, which holds only if its whole interval lies between `least` and `most`. One within noise fails."""

    text: str
    measure: str
    measured: Estimate
    least: float = -math.inf
    most: float = math.inf
    exact: bool = False  # the paper gives a figure, `least`, which the interval has to cover

    @property
    def held(self) -> bool:
        if self.exact:
            return self.measured.low <= self.least <= self.measured.high
        return self.least < self.measured.low and self.measured.high < self.most

    @property
    def verdict(self) -> str:
        if self.held:
            return "held"
        if not self.exact and self.measured.high >= self.least and self.measured.low <= self.most:
            return "failed: within noise"
        return "failed"

    @property
    def needs(self) -> str:
        if self.exact:
            return f"covers {self.least:g}"
        if math.isinf(self.least):
            return f"< {self.most:.3g}"
        if math.isinf(self.most):
            return f"> {self.least:.3g}"
        return f"{self.least:.3g} to {self.most:.3g}"


@dataclass(frozen=True)
class Figure:
    name: str
    panels: list[Panel]
    claims: list[Claim]
