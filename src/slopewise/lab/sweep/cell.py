"""One cell of a sweep: a scenario, a policy, a learner and a seed."""

import hashlib
import importlib
import inspect
import json
import sys
from contextlib import redirect_stdout
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from slopewise.lab.simulation import replay
from slopewise.model import checks
from slopewise.model.arms import Arms
from slopewise.model.errors import InputError
from slopewise.model.transfer import Lipschitz
from slopewise.model.types import Floats
from slopewise.policies.base import Policy
from slopewise.policies.registry import POLICIES, as_policy
from slopewise.transfer.registry import LEARNERS


class Choice(NamedTuple):
    """A policy or learner by name or by `module:attribute`, with one setting of its options."""

    name: str
    options: dict[str, Any]
    folder: str  # the grid's, where a user's module is looked for first

    @property
    def label(self) -> str:
        settings = ", ".join(f"{key}={value}" for key, value in self.options.items())
        return f"{self.name}({settings})" if settings else self.name

    def policy(self) -> Policy:
        return as_policy(self._own() if ":" in self.name else checks.build("policy", self.name, POLICIES, self.options))

    def learner(self) -> Any:
        if ":" in self.name:
            return self._own()
        if self.name == "lipschitz":
            if list(self.options) != ["constant"]:
                raise InputError("the learner 'lipschitz' takes one option, `constant`")
            return Lipschitz(self.options["constant"])
        checks.one_of(self.name, "learner", (*LEARNERS, "online", "lipschitz"))
        return checks.build("learner", self.name, LEARNERS, self.options) if self.options else self.name

    def fingerprint(self) -> list[Any]:
        """A user's own code counts by the text of its module."""
        source = inspect.getsourcefile(self._module()) if ":" in self.name else None
        return [self.name, self.options, source and hashlib.sha256(Path(source).read_bytes()).hexdigest()]

    def _module(self) -> Any:
        if self.folder not in sys.path:
            sys.path.insert(0, self.folder)
        with redirect_stdout(sys.stderr):
            return importlib.import_module(self.name.partition(":")[0])

    def _own(self) -> Any:
        try:
            found = getattr(self._module(), self.name.partition(":")[2])
            return found(**self.options) if isinstance(found, type) or self.options else found
        except (ImportError, AttributeError, TypeError, SyntaxError, ValueError) as error:
            raise InputError(f"cannot load {self.label}: {error}") from None


@dataclass(frozen=True)
class Cell:
    """It carries its own means, so that workers need no shared files."""

    scenario: str
    arms: Arms
    means: Floats
    horizon: int
    policy: Choice
    learner: Choice
    seed: int

    @property
    def label(self) -> str:
        return f"{self.scenario}, {self.policy.label} + {self.learner.label}, seed {self.seed}"

    def key(self) -> str:
        """A digest of everything that the result depends on, slopewise's own source included."""
        spec = [_package_digest(), self.arms.arguments(), self.horizon, self.seed]
        spec += [self.policy.fingerprint(), self.learner.fingerprint()]
        return hashlib.sha256(
            json.dumps(spec, sort_keys=True, default=str).encode() + self.means.tobytes()
        ).hexdigest()[:32]


@cache
def _package_digest() -> str:
    files = sorted(Path(__file__).parents[2].rglob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in files)).hexdigest()


def run_cell(cell: Cell) -> list[float]:
    """The regret of each episode."""
    try:
        policy, learner = cell.policy.policy(), cell.learner.learner()
        with redirect_stdout(sys.stderr):  # a user's prints must not land in --json
            result = replay(
                cell.arms, cell.means, cell.horizon, policy=policy, transfer=learner, seed=cell.seed, threads=1
            )
    except Exception as error:
        if ":" not in cell.policy.name + cell.learner.name and not isinstance(error, InputError):
            raise
        raise InputError(f"the cell {cell.label} failed: {type(error).__name__}: {error}") from error
    return [float(regret) for regret in result.episode_regret[0]]
