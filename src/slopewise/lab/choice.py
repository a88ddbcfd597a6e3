"""Policies and learners named in text, a user's own among them."""

import importlib
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any, NamedTuple

from slopewise.bandit.policies import POLICIES, as_policy
from slopewise.lab.sources import digests_under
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
        if not self.options:
            return self.name
        settings = ", ".join(f"{key}={value}" for key, value in self.options.items())
        return f"{self.name}({settings})"

    def policy(self) -> Policy:
        if ":" in self.name:
            return as_policy(self.own())
        return as_policy(checks.build("policy", self.name, POLICIES, self.options))

    def learner(self) -> Any:
        if ":" in self.name:
            return self.own()
        if self.name == "lipschitz":
            if list(self.options) != ["constant"]:
                raise InputError("the learner 'lipschitz' takes one option, `constant`")
            return Lipschitz(self.options["constant"], scaled=True)
        checks.one_of(self.name, "learner", (*LEARNERS, "online", "lipschitz"))
        if self.options:
            return checks.build("learner", self.name, LEARNERS, self.options)
        return self.name

    def digests(self, read: Callable[[Path], bytes] = Path.read_bytes) -> tuple[str, str]:
        """Return the digests of a user's own code, and of the installed packages that it uses."""
        if ":" not in self.name:
            return "", ""
        self._module()
        return digests_under(self.name.partition(":")[0], Path(self.folder), read)

    def _module(self) -> Any:
        if self.folder not in sys.path:
            sys.path.insert(0, self.folder)
        with redirect_stdout(sys.stderr):
            return importlib.import_module(self.name.partition(":")[0])

    def own(self) -> Any:
        """Return the user's `module:attribute`, called with the options if it is a class or there are any."""
        try:
            found = getattr(self._module(), self.name.partition(":")[2])
            if isinstance(found, type) or self.options:
                return found(**self.options)
            return found
        except Exception as error:
            raise InputError(f"cannot load {self.label}: {type(error).__name__}: {error}") from None
