"""The code that a user's module stands on, found by following its imports."""

import ast
import hashlib
import importlib.util
import sys
from collections.abc import Iterator
from contextlib import suppress
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path

INSTALLED = {"site-packages", "dist-packages"}
IMPORTERS = {"import_module", "__import__", "spec_from_file_location", "run_path", "run_module", "exec"}


def digests_under(module: str, folder: Path) -> tuple[str, str]:
    """Of the user's own code, by its text, and of the installed packages that it uses, by their files' sizes and times.

    Imports within functions count too. Code that works out what to import counts with every module in its folder, as
    does code with an import that cannot be found, which a changed `sys.path` may yet supply.
    """
    own, installed, seen, waiting = set[Path](), set[Path](), set[str](), [module]
    while waiting:
        if (name := waiting.pop()) in seen or name.partition(".")[0] in {"slopewise", *sys.builtin_module_names}:
            continue
        seen.add(name)
        specs = list(_specs_of(name))
        if not specs:
            own |= set(folder.rglob("*.py")) - _in_environments(folder)
        for spec in (spec for spec in specs if spec.has_location and spec.origin):
            path = Path(spec.origin or "")
            if INSTALLED & set(path.parts):
                installed |= set(path.parent.rglob("*.py")) if spec.submodule_search_locations else {path}
                break
            if path.is_relative_to(sys.base_prefix) and spec.name.partition(".")[0] in sys.stdlib_module_names:
                break
            own.add(path)
            waiting += _imports_in(path, spec.parent or "")
    texts = sorted(hashlib.sha256(path.read_bytes()).digest() + path.name.encode() for path in own)
    stamps = sorted(f"{path} {(stat := path.stat()).st_size} {stat.st_mtime_ns}".encode() for path in installed)
    return hashlib.sha256(b"".join(texts)).hexdigest(), hashlib.sha256(b"".join(stamps)).hexdigest()


def _in_environments(folder: Path) -> set[Path]:
    return {path for marker in folder.rglob("pyvenv.cfg") for path in marker.parent.rglob("*.py")}


def _specs_of(name: str) -> Iterator[ModuleSpec]:
    """A module's packages and then itself, as far as they are modules. Nothing is imported."""
    top, *parts = name.split(".")
    with suppress(ImportError, ValueError):
        spec = importlib.util.find_spec(top)
        while spec is not None:
            yield spec
            places = spec.submodule_search_locations
            spec = PathFinder.find_spec(f"{spec.name}.{parts.pop(0)}", list(places)) if parts and places else None


def _imports_in(path: Path, package: str) -> list[str]:
    """An empty name stands for one that is worked out as the code runs."""
    names = []
    with suppress(SyntaxError, ValueError, ImportError):  # an extension module, or one that will fail when it is used
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                names += [alias.name for alias in node.names]
            elif isinstance(node, ast.ImportFrom):
                source = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
                names += [f"{source}.{alias.name}" for alias in node.names]
            elif isinstance(node, ast.Call) and getattr(node.func, "id", getattr(node.func, "attr", "")) in IMPORTERS:
                names += [
                    "",
                    *(
                        part.value
                        for part in node.args[:1]
                        if isinstance(part, ast.Constant) and type(part.value) is str
                    ),
                ]
    return names
