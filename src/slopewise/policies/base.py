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
    """The state of an episode, as `Policy.choose` is given it.

    Arrays are `(K,)`, one entry for each arm. They are read-only, and valid during that call only.

    Attributes:
        arms: the episode's arms, with their payoffs and goal.
        transfer: what was learned from past episodes, placed at these arms.
        trials: the number of outcomes that each arm has had.
        totals: the sum of each arm's rewards.
        pending: each arm's choices whose outcomes are still out.
        allowed: a mask of the arms that may be chosen now.
        variance: the variance of a Gaussian reward, stated or estimated; NaN until it can be estimated.
            It is 1 for other families.
        rng: the only source of chance that keeps a seeded run repeatable.
    """

    arms: Arms
    transfer: Transfer
    trials: Floats
    totals: Floats
    pending: Floats
    allowed: Bools
    variance: float
    rng: np.random.Generator

    @property
    def means(self) -> Floats:
        """Each arm's average reward, `(K,)`; 0 where an arm has no outcome yet."""
        return np.divide(self.totals, self.trials, out=np.zeros(len(self.trials)), where=self.trials > 0)

    def evidence(self) -> Floats:
        """Return the evidence against each arm being the best, under the transfer's rise bounds.

        Without rise bounds, only an arm's own trials count against it.

        Returns:
            `(K,)` nats. It is 0 for the arms that lead, and for all arms before the first outcome.
        """
        return evidence(self.arms, self.transfer, self.trials, self.means, self.variance)


class Policy(metaclass=Configured):
    """The base class of policies, which choose the next arm. Subclass it and define `choose`.

    One object serves many runs and episodes, so it should keep its options and nothing else.

    Attributes:
        uses_bounds: set this to True in a subclass that reads `view.evidence()` or `view.transfer`.
            `transfer="auto"` then learns rise bounds for it.
    """

    uses_bounds: ClassVar[bool] = False

    @property
    def usable_parts(self) -> Set[type]:
        """The types of a transfer's parts that the policy can use: rise bounds if `uses_bounds`, else none."""
        if self.uses_bounds:
            return {Bounds}
        return set()

    def choose(self, view: View) -> int | tuple[int, int]:
        """Return the arm to pull next.

        Args:
            view: the episode's counts, the allowed arms and a random generator.

        Returns:
            The position of an allowed arm, or a pair of that and the rounds to hold it for (1 or more).
            Any other answer makes the caller raise `InputError`.

        Raises:
            NotImplementedError: unless a subclass defines it. The built-in policies are compiled, and do not.
        """
        raise NotImplementedError(f"{type(self).__name__} must define choose(view)")

    @property
    def learner(self) -> Callable[[History], Transfer] | None:
        """The learner that `transfer="auto"` stands for; None to let `usable_parts` decide."""
        return None

    @cached_property  # unlike a plain property, this lets a subclass assign its own
    def name(self) -> str:
        """The policy's name in results and messages: by default, that of its class."""
        return type(self).__name__


EVIDENCE_PARTS = frozenset({Bounds, OnlineSlope})
Step: TypeAlias = Callable[[Structure, Any, Tally, float, float], Pick]  # also given the variance and the round


@inner
def stateless(own: Any) -> None:
    """The restart of a policy that keeps nothing from one run to the next."""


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
        """The policy's name in results and messages: its class's in lower case, such as "imed"."""
        return type(self).__name__.lower()

    def routine(self, arms: Arms, transfer: Transfer, fading: bool) -> Routine:
        """Return the compiled step and the state with which the policy plays one episode.

        The library calls this; a user of a policy need not.

        Args:
            arms: the episode's arms.
            transfer: what was learned from past episodes, placed at `arms`.
            fading: whether counts are forgotten, so that the episode has no horizon.
        """
        raise NotImplementedError
