"""The code that a user's module stands on, found by following its imports."""

import ast
import hashlib
import importlib.util
import pkgutil
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cache
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path

INSTALLED = {"site-packages", "dist-packages"}
IMPORTERS = {"import_module", "__import__", "spec_from_file_location", "run_path", "run_module", "exec"}


def digests_under(module: str, folder: Path, read: Callable[[Path], bytes] = Path.read_bytes) -> tuple[str, str]:
    """Return two digests: of the user's own code, and of the installed packages that it uses.

    The first is of the code's text, and the second of the files' sizes and times.
    Imports within functions count too. Code that works out what to import counts with every module in its folder, as
    does code with an import that cannot be found, which a changed `sys.path` may yet supply.
    """
    own = set[Path]()
    installed = set[Path]()
    seen = set[str]()
    waiting = [module]
    whole_folder = cache(lambda: _modules_in(folder))

    def follow(paths: Iterable[Path], package: str) -> None:
        for path in paths:
            own.add(path)
            waiting.extend(_imports_in(read(path), package))

    while waiting:
        name = waiting.pop()
        if name in seen or name.partition(".")[0] in {"slopewise", *sys.builtin_module_names}:
            continue
        seen.add(name)
        specs = list(_specs_of(name))
        if not specs:
            follow(whole_folder() - own, "")
        for dotted, spec in specs:
            path = Path(spec.origin or "")
            places = list(spec.submodule_search_locations or ())
            if INSTALLED & set(path.parts):
                if places:
                    installed.update(path.parent.rglob("*.py"))
                else:
                    installed.add(path)
                break
            if dotted in sys.stdlib_module_names and (not spec.has_location or path.is_relative_to(sys.base_prefix)):
                break
            if spec.has_location:
                if places:
                    package = dotted
                else:
                    package = dotted.rpartition(".")[0]
                follow([path], package)
            if name == f"{dotted}.*":
                waiting += [f"{dotted}.{inner.name}" for inner in pkgutil.iter_modules(places)]
    texts = sorted(hashlib.sha256(read(path)).digest() + path.name.encode() for path in own)
    stamps = sorted(_stamp(path) for path in installed)
    return hashlib.sha256(b"".join(texts)).hexdigest(), hashlib.sha256(b"".join(stamps)).hexdigest()


def _stamp(path: Path) -> bytes:
    stat = path.stat()
    return f"{path} {stat.st_size} {stat.st_mtime_ns}".encode()


def _modules_in(folder: Path) -> set[Path]:
    environments = {path for marker in folder.rglob("pyvenv.cfg") for path in marker.parent.rglob("*.py")}
    return set(filter(Path.is_file, folder.rglob("*.py"))) - environments


def _specs_of(name: str) -> Iterator[tuple[str, ModuleSpec]]:
    """A module's packages and then itself, as far as they are modules, by their full names. Nothing is imported."""
    dotted, *parts = name.split(".")
    with suppress(ImportError, ValueError):
        spec = importlib.util.find_spec(dotted)
        while spec is not None:
            yield dotted, spec
            if not parts:
                return
            places = spec.submodule_search_locations
            if not places:
                return
            child = parts.pop(0)
            dotted = f"{dotted}.{child}"
            spec = PathFinder.find_spec(child, list(places))


def _imports_in(text: bytes, package: str) -> list[str]:
    """Return the names that the code imports. An empty name stands for one that is worked out as the code runs."""
    names = []
    with suppress(SyntaxError, ValueError, ImportError):  # an extension module, or one that will fail when it is used
        for node in ast.walk(ast.parse(text)):
            if isinstance(node, ast.Import):
                names += [alias.name for alias in node.names]
            elif isinstance(node, ast.ImportFrom):
                source = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
                names += [f"{source}.{alias.name}" for alias in node.names]
            elif isinstance(node, ast.Call) and getattr(node.func, "id", getattr(node.func, "attr", "")) in IMPORTERS:
                names.append("")
                if node.args and isinstance(node.args[0], ast.Constant) and type(node.args[0].value) is str:
                    names.append(node.args[0].value)
    return names
