"""Policies and learners named in text, a user's own among them."""

import hashlib
import importlib
import inspect
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any, NamedTuple

from slopewise.bandit.policies import POLICIES, as_policy
from slopewise.model import checks
from slopewise.model.errors import InputError
from slopewise.model.transfer import Lipschitz
from slopewise.policies.base import Policy
from slopewise.transfer.registry import LEARNERS


class Choice(NamedTuple):
    """A policy or learner by name or by `module:attribute`, with one setting of its options."""

    name: str
    options: dict[str, Any]
    folder: str  # where a user's module is looked for first

    @property
    def label(self) -> str:
        settings = ", ".join(f"{key}={value}" for key, value in self.options.items())
        return f"{self.name}({settings})" if settings else self.name

    def policy(self) -> Policy:
        return as_policy(self.own() if ":" in self.name else checks.build("policy", self.name, POLICIES, self.options))

    def learner(self) -> Any:
        if ":" in self.name:
            return self.own()
        if self.name == "lipschitz":
            if list(self.options) != ["constant"]:
                raise InputError("the learner 'lipschitz' takes one option, `constant`")
            return Lipschitz(self.options["constant"])
        checks.one_of(self.name, "learner", (*LEARNERS, "online", "lipschitz"))
        return checks.build("learner", self.name, LEARNERS, self.options) if self.options else self.name

    def fingerprint(self) -> list[Any]:
        """A user's own code counts by the text of the module named, and of those that define it and its bases."""
        modules = []
        if ":" in self.name:
            own = self.own()
            modules = [self._module(), *map(inspect.getmodule, (own, *type(own).__mro__))]
        files = dict.fromkeys(filter(None, (getattr(module, "__file__", None) for module in modules)))
        return [self.name, self.options, [hashlib.sha256(Path(file).read_bytes()).hexdigest() for file in files]]

    def _module(self) -> Any:
        if self.folder not in sys.path:
            sys.path.insert(0, self.folder)
        with redirect_stdout(sys.stderr):
            return importlib.import_module(self.name.partition(":")[0])

    def own(self) -> Any:
        try:
            found = getattr(self._module(), self.name.partition(":")[2])
            return found(**self.options) if isinstance(found, type) or self.options else found
        except Exception as error:
            raise InputError(f"cannot load {self.label}: {type(error).__name__}: {error}") from None
