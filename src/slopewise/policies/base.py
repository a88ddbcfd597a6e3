"""The interface that every policy has."""

from collections.abc import Callable, Mapping, Set
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, TypeAlias

import numpy as np

from slopewise.compiled.jit import inner
from slopewise.compiled.types import Bools, Floats
from slopewise.model.arms import Arms
from slopewise.model.checks import Configured
from slopewise.model.evidence import Structure, evidence
from slopewise.model.history import History
from slopewise.model.transfer import Bounds, OnlineSlope, Transfer
from slopewise.policies.picks import Pick
from slopewise.policies.posterior import Posterior
from slopewise.policies.tally import Tally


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

    @property
    def usable_parts(self) -> Set[type]:
        """The parts of a transfer that it can use."""
        return {Bounds} if self.uses_bounds else set()

    def choose(self, view: View) -> int | tuple[int, int]:
        """The position of an allowed arm, or that and how many rounds to hold it."""
        raise NotImplementedError(f"{type(self).__name__} must define choose(view)")

    @property
    def learner(self) -> Callable[[History], Transfer] | None:
        """What transfer="auto" means for it, if that is not told by its usable parts."""
        return None

    @cached_property  # unlike a plain property, this lets a subclass assign its own
    def name(self) -> str:
        return type(self).__name__


EVIDENCE_PARTS = frozenset({Bounds, OnlineSlope})
Step: TypeAlias = Callable[[Structure, Any, Tally, float, float], Pick]  # also given the variance and the round


@inner
def stateless(own: Any) -> None:
    """Nothing is kept from one run to the next."""


class Routine(NamedTuple):
    """A built-in policy, ready to play one episode."""

    step: Step
    own: Any  # a named tuple of all that only this step reads or keeps
    structure: Structure
    restart: Callable[[Any], None] = stateless  # clears `own` for a new run
    kept: Mapping[str, Floats] = {}  # the arrays of `own` that counts alone would not rebuild
    posterior: Posterior | None = None  # its running approximation of the belief, if it keeps one


class Compiled(Policy):
    """A built-in policy: a dataclass of options for one compiled step."""

    usable_parts: ClassVar[Set[type]] = frozenset()

    def __init_subclass__(cls) -> None:
        cls.uses_bounds = Bounds in cls.usable_parts

    @cached_property
    def name(self) -> str:
        return type(self).__name__.lower()

    def routine(self, arms: Arms, transfer: Transfer, fading: bool) -> Routine:
        """`fading` says that counts are forgotten, so that the episode has no horizon."""
        raise NotImplementedError
