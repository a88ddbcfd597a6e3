"""Describes the public interface. `python tests/interface.py` adds what is new to the stored list."""

import dataclasses
import inspect
import json
import re
import tempfile
from importlib import import_module
from pathlib import Path

import typer

import slopewise as sw
from slopewise.cli import app

STORED = Path(__file__).parent / "fixtures/interface.json"
REFERENCE = Path(__file__).parent.parent / "docs/reference.md"
MODULES = ["slopewise", "slopewise.testing", *(f"slopewise.integrations.{n}" for n in ("river", "gymnasium", "optuna"))]
REQUIRED = "(required)"


def parameters(function):
    """{name: [position, or None if it goes by keyword only; default]}"""
    found = [p for p in inspect.signature(function).parameters.values() if p.name != "self" and p.name[0] != "_"]
    return {
        "**" if p.kind is p.VAR_KEYWORD else p.name: [
            place if p.kind is p.POSITIONAL_OR_KEYWORD else None,
            "{}" if p.kind is p.VAR_KEYWORD else REQUIRED if p.default is p.empty else repr(p.default),
        ]
        for place, p in enumerate(found)
    }


def specimens(folder):
    """An object of each kind that users are handed."""
    arms = sw.Arms([1, 2])
    history, bandit = sw.History(arms, [[9, 9]] * 2, [[2, 5]] * 2), sw.Bandit(arms)
    tested = sw.backtest(history, methods=["thompson"], runs=1)
    return {
        "Arms": arms,
        "History": history,
        "Study": (study := sw.Study("s", arms, storage=Path(folder, "s.db"))),
        "episode": study.episode("e"),
        "explanation": bandit.explain(),
        "explanation row": bandit.explain().arms[0],
        "simulation": sw.simulate(arms, [0, 1], 1),
        "replay result": sw.replay(arms, [[0, 1]], 1),
        "backtest result": tested,
        "estimate": tested.regret["none"],
        "lower bound": sw.lower_bound(arms, [0.2, 0.5]),
        "requirement": sw.required_history(arms, 9, alpha=0.6, epsilon=0.05, beta=0.3, margin=0.1),
    }


def members(label, owner, documented):
    kind = owner if isinstance(owner, type) else type(owner)
    fields = [field.name for field in dataclasses.fields(kind)] if dataclasses.is_dataclass(kind) else []
    for name in {*dir(owner), *fields} & documented:
        home = next((base for base in kind.__mro__ if name in vars(base)), kind)
        if home.__module__.startswith("slopewise"):
            member = getattr(kind, name, None)
            yield f"{label}.{name}", parameters(member) if inspect.isroutine(member) and callable(member) else {}


def commands(command, path):
    arguments = [p for p in command.params if p.param_type_name == "argument"]
    yield (
        path,
        {
            flag: [arguments.index(p) if p in arguments else None, REQUIRED if p.required else str(p.default)]
            for p in command.params
            for flag in p.opts
        },
    )
    for name, inner in getattr(command, "commands", {}).items():
        yield from commands(inner, f"{path} {name}")


def describe():
    documented = set(re.findall(r"\w+", " ".join(re.findall(r"`+[^`]+`+", REFERENCE.read_text("utf-8")))))
    documented.remove("options")  # it stands there as **options, and is no member
    found = dict(commands(typer.main.get_command(app), "$ slopewise"))
    for module in map(import_module, MODULES):
        for name in module.__all__:
            value = getattr(module, name)
            is_class = isinstance(value, type)
            makes = value.__init__ if is_class else value
            found[name] = parameters(makes) if inspect.isfunction(makes) else {}
            found |= dict(members(name, value, documented) if is_class else ())
    with tempfile.TemporaryDirectory() as folder:
        for label, specimen in specimens(folder).items():
            found |= dict(members(label, specimen, documented))
    return dict(sorted(found.items()))


def breaks(stored, present):
    """Every way in which a call that fitted `stored` could fail, or mean something else, under `present`."""
    for name, before in stored.items():
        if (now := present.get(name)) is None:
            yield f"{name} is gone"
            continue
        for parameter, (place, default) in before.items():
            if parameter not in now:
                yield f"{name} lost {parameter}"
            elif place not in (None, now[parameter][0]):
                yield f"{name} moved {parameter}"
            elif default not in (REQUIRED, now[parameter][1]):
                yield f"{name} changed the default of {parameter}"
        for parameter in now.keys() - before.keys():
            if now[parameter][1] == REQUIRED:
                yield f"{name} now needs {parameter}"


if __name__ == "__main__":
    present = describe()
    if found := list(breaks(json.loads(STORED.read_text()), present)):
        raise SystemExit("\n".join(found))
    STORED.write_text("{\n" + ",\n".join(f"{json.dumps(k)}: {json.dumps(v)}" for k, v in present.items()) + "\n}\n")
