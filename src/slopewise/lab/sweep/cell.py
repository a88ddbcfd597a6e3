"""One cell of a sweep: a scenario, a policy, a learner and a seed."""

import hashlib
import json
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from slopewise.compiled.types import Floats
from slopewise.lab.choice import Choice
from slopewise.lab.simulation import replay
from slopewise.model.arms import Arms
from slopewise.model.errors import InputError


@dataclass(frozen=True)
class Cell:
    """One run of a sweep. It carries its own means, so that workers need no shared files."""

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

    def key(self, digests: Callable[[str, str], tuple[str, str]]) -> str:
        """A digest of everything that the result depends on. `digests` is `code_digests`, perhaps with a cache."""
        spec = [_package_digest(), self.arms.arguments(), self.horizon, self.seed]
        spec += [[own.name, own.options, digests(own.name, own.folder)] for own in (self.policy, self.learner)]
        return hashlib.sha256(
            json.dumps(spec, sort_keys=True, default=str).encode() + self.means.tobytes()
        ).hexdigest()[:32]


@cache
def _package_digest() -> str:
    files = sorted(Path(__file__).parents[2].rglob("*.py"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in files)).hexdigest()


def code_digests(name: str, folder: str) -> tuple[str, str]:
    return Choice(name, {}, folder).digests()


_first_text = cache(Path.read_bytes)


@cache
def _first_digest(name: str, folder: str) -> str:
    return Choice(name, {}, folder).digests(_first_text)[0]


def run_cell_afar(cell: Cell, expected: list[str]) -> list[float]:
    """A worker that outlives a sweep keeps the modules that it has imported, whatever their files now hold."""
    if [_first_digest(own.name, own.folder) for own in (cell.policy, cell.learner)] != expected:
        raise InputError(f"a worker has another version of the code for {cell.label}; start the workers again")
    return run_cell(cell)


def run_cell(cell: Cell) -> list[float]:
    """The regret of each episode."""
    try:
        policy = cell.policy.policy()
        learner = cell.learner.learner()
        with redirect_stdout(sys.stderr):  # a user's prints must not land in --json
            result = replay(
                cell.arms, cell.means, cell.horizon, policy=policy, transfer=learner, seed=cell.seed, threads=1
            )
    except Exception as error:
        if ":" not in cell.policy.name + cell.learner.name and not isinstance(error, InputError):
            raise
        raise InputError(f"the cell {cell.label} failed: {type(error).__name__}: {error}") from error
    return [float(regret) for regret in result.episode_regret[0]]
