"""Reading a grid from TOML into its cells."""

import math
import re
import tomllib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from slopewise.compiled.types import Floats
from slopewise.lab.choice import Choice
from slopewise.lab.scenarios import scenario
from slopewise.lab.sweep.cell import Cell
from slopewise.model import checks
from slopewise.model.arms import Arms, revised
from slopewise.model.errors import InputError, unknown
from slopewise.model.names import distinct_names
from slopewise.reading.means import read_means
from slopewise.transfer.registry import source_for

DEFAULT_EPISODES = 20
DEFAULT_HORIZON = 2000
DEFAULT_SEEDS = 5
MOST_CHARACTERS = 100_000  # in a grid's file
MOST_CELLS = 100_000  # in a grid
MOST_EPISODES = 10_000_000  # over all cells
ARM_OPTIONS = ("scale", "trend", "family", "goal", "variance")


@dataclass(frozen=True)
class Grid:
    cells: list[Cell]
    baseline: tuple[str, str]  # the labels of the policy and learner that the others are held against
    skipped: list[str]  # pairs that cannot go together, and why


def read_grid(path: Path) -> Grid:
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(MOST_CHARACTERS + 1)
        if len(text) > MOST_CHARACTERS:
            raise InputError(f"a grid can have at most {MOST_CHARACTERS:,} characters")
        if re.search(rf"(?:\.[^.,=\n]+){{{checks.MOST_NESTING}}}", text):  # the parser's time grows with a key's square
            raise InputError(checks.TOO_DEEP)
        checks.nesting(top := tomllib.loads(text))
        return _grid(top, path.resolve().parent)
    except RecursionError:
        raise InputError(f"{path}: {checks.TOO_DEEP}") from None
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except (InputError, tomllib.TOMLDecodeError, UnicodeError) as error:
        raise InputError(f"{path}: {error}") from None


def _grid(top: dict[str, Any], folder: Path) -> Grid:
    _check_keys(top, "key", ("scenarios", "policies", "learners", "seeds", "horizon", "episodes", "baseline"))
    seeds = _seeds(top)
    policies = _choices(_entries(top, "policies", ("name", "options")), folder)
    learners = _choices(_entries({"learners": ["auto"]} | top, "learners", ("name", "options")), folder)
    scenarios = _entries(top, "scenarios", ("name", "table", "horizon", "episodes", *ARM_OPTIONS))
    _check_size(top, scenarios, contenders=len(policies) * len(learners), seeds=len(seeds))
    names = [str(entry.get("name") or Path(str(entry.get("table"))).stem) for entry in scenarios]
    for what, labels in (
        ("seed", seeds),
        ("scenario", names),
        ("contender", [(p.label, t.label) for p, t in product(policies, learners)]),
    ):
        distinct_names(labels, what)
    cells = []
    skipped = []
    for name, entry in zip(names, scenarios, strict=True):
        horizon = checks.whole(entry.get("horizon", top.get("horizon", DEFAULT_HORIZON)), "horizon", 1)
        worlds = list(_worlds(entry, entry.get("episodes", top.get("episodes")), seeds, folder))
        for policy, learner in product(policies, learners):
            built = learner.learner(), policy.policy()
            try:
                source_for(*built, worlds[0][0].space)
            except InputError as error:
                skipped.append(f"{name}, {policy.label} + {learner.label}: {error}")
                continue
            cells += [
                Cell(name, arms, means, horizon=horizon, policy=policy, learner=learner, seed=seed)
                for seed, (arms, means) in zip(seeds, worlds, strict=True)
            ]
    if not cells:
        raise InputError(f"the grid has no cell that can run. {' '.join(skipped[:1])}")
    return Grid(cells, _baseline(top, cells), skipped)


def _seeds(top: dict[str, Any]) -> Sequence[int]:
    """Return the grid's seeds, which it gives as a list or as a count."""
    given = top.get("seeds", DEFAULT_SEEDS)
    if not isinstance(given, list):
        return range(checks.whole(given, "seeds", 1))
    if not given:
        raise InputError("seeds is empty")
    return [checks.whole(seed, "a seed") for seed in given]


def _check_size(top: dict[str, Any], scenarios: list[dict[str, Any]], contenders: int, seeds: int) -> None:
    """Raise InputError if the grid has too many cells or episodes."""
    size = contenders * seeds
    if size * len(scenarios) > MOST_CELLS:
        raise InputError(
            f"{seeds:,} seeds make {size * len(scenarios):,} cells, over the limit of {MOST_CELLS:,}. "
            "A number says how many seeds; for particular ones give a list, such as seeds = [7]"
        )
    lengths = [checks.whole(e.get("episodes", top.get("episodes", DEFAULT_EPISODES)), "episodes", 1) for e in scenarios]
    if size * sum(n for n, entry in zip(lengths, scenarios, strict=True) if "table" not in entry) > MOST_EPISODES:
        raise InputError(f"the cells have more than {MOST_EPISODES:,} episodes in all; ask for fewer episodes or seeds")


def _baseline(top: dict[str, Any], cells: list[Cell]) -> tuple[str, str]:
    """Return the labels of the baseline's policy and learner; by default those of the first cell."""
    pairs = list(dict.fromkeys((cell.policy.label, cell.learner.label) for cell in cells))
    wanted = top.get("baseline", pairs[0][0])
    for pair in pairs:
        if wanted in (pair[0], " + ".join(pair)):
            return pair
    raise unknown("baseline", wanted, map(" + ".join, pairs))


def _check_keys(table: dict[str, Any], what: str, known: Sequence[str]) -> None:
    for key in table:
        if key not in known:
            raise unknown(what, key, known)


def _entries(top: dict[str, Any], section: str, known: Sequence[str]) -> list[dict[str, Any]]:
    """A section's entries as tables; a bare string is short for its name."""
    given = top.get(section)
    if not isinstance(given, list) or not given or not all(isinstance(entry, str | dict) for entry in given):
        raise InputError(f"{section} must be a list of names or tables, and not empty")
    entries = [_as_table(entry) for entry in given]
    for entry in entries:
        _check_keys(entry, f"key in {section}", known)
        if not isinstance(entry.get("name", entry.get("table")), str):
            raise InputError(f"each of the {section} needs a name")
    return entries


def _as_table(entry: str | dict[str, Any]) -> dict[str, Any]:
    if isinstance(entry, str):
        return {"name": entry}
    return entry


def _as_list(values: object) -> list[Any]:
    if isinstance(values, list):
        return values
    return [values]


def _choices(entries: list[dict[str, Any]], folder: Path) -> list[Choice]:
    """Return the entries' choices. An option that is a list gives one choice per value."""
    choices: list[Choice] = []
    for entry in entries:
        options = entry.get("options", {})
        if not isinstance(options, dict) or [] in options.values():
            raise InputError(
                f"the options of {entry['name']!r} must be a table of values, or of lists that are not empty"
            )
        axes = [_as_list(values) for values in options.values()]
        if len(choices) + math.prod(map(len, axes)) > MOST_CELLS:
            raise InputError(f"the options of {entry['name']!r} make more than the limit of {MOST_CELLS:,} cells")
        choices += [
            Choice(entry["name"], dict(zip(options, values, strict=True)), str(folder)) for values in product(*axes)
        ]
    return choices


def _worlds(entry: dict[str, Any], episodes: Any, seeds: Sequence[int], folder: Path) -> Iterator[tuple[Arms, Floats]]:
    """Yield arms and means for each seed: fresh synthetic episodes, or a table's in a fresh order."""
    options = {key: entry[key] for key in ARM_OPTIONS if key in entry}
    count = None
    if episodes is not None:
        count = checks.whole(episodes, "episodes", 1)
    if "table" in entry:
        arms, means = read_means(folder / str(entry["table"]), **options)
        yield from ((arms, np.random.default_rng(seed).permutation(means)[:count]) for seed in seeds)
        return
    for seed in seeds:
        arms, means = scenario(entry["name"], count or DEFAULT_EPISODES, seed)
        yield revised(arms, **options), means
