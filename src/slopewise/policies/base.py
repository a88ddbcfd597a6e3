"""The interface that every policy has."""

import dataclasses
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from slopewise.model.arms import Arms
from slopewise.model.checks import Configured
from slopewise.model.evidence import evidence
from slopewise.model.transfer import Transfer
from slopewise.model.types import Bools, Floats
from slopewise.policies.state import Step


@dataclass(frozen=True)
class View:
    """What a policy sees when it chooses. Arrays are `(K,)`, read-only, and valid during that call only."""

    arms: Arms
    transfer: Transfer
    trials: Floats
    totals: Floats
    pending: Floats  # choices whose outcomes are still out
    allowed: Bools
    variance: float  # of a Gaussian reward, stated or estimated; NaN until it can be told
    rng: np.random.Generator  # the only source of chance that keeps a seeded run repeatable

    @property
    def means(self) -> Floats:
        """Average rewards, 0 where an arm has no outcome yet."""
        return np.divide(self.totals, self.trials, out=np.zeros(len(self.trials)), where=self.trials > 0)

    def evidence(self) -> Floats:
        """The evidence, in nats, against each arm being the best, under the transfer's rise bounds."""
        return evidence(self.arms, self.transfer, self.trials, self.means, self.variance)


class Policy(metaclass=Configured):
    """Subclass this and define `choose`.

    One object serves many runs and episodes, so it should keep its options and nothing else.
    Set `uses_bounds` if it reads `view.evidence()` or `view.transfer`.
    """

    uses_bounds: ClassVar[bool] = False

    def choose(self, view: View) -> int | tuple[int, int]:
        """The position of an allowed arm, or that and how many rounds to hold it."""
        raise NotImplementedError(f"{type(self).__name__} must define choose(view)")

    @cached_property  # unlike a plain property, this lets a subclass assign its own
    def name(self) -> str:
        return type(self).__name__


class Compiled(Policy):
    """A built-in policy: a dataclass of numeric options for one compiled step."""

    uses_prior: ClassVar[bool] = False
    uses_chain: ClassVar[bool] = False
    solves_programs: ClassVar[bool] = False

    @cached_property
    def name(self) -> str:
        return type(self).__name__.lower()

    def step(self) -> Step:
        raise NotImplementedError

    def options(self) -> dict[str, float]:
        return dataclasses.asdict(self)  # type: ignore[call-overload,no-any-return]
