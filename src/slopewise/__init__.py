"""Bandits that learn from past episodes how alike their arms are.

Names load on first use, so that importing the package, or asking the command for help, is quick.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from slopewise._api import *  # noqa: F403

_HOMES = {
    "model.arms": ["Arms"],
    "model.errors": ["InputError", "StorageError", "TransferWarning"],
    "model.history": ["History"],
    "model.transfer": ["Lipschitz", "Transfer"],
    "theory.bound": ["lower_bound"],
    "theory.guarantees": [
        "failure_chance",
        "learnability",
        "necessary_samples",
        "regret_constant",
        "required_history",
        "suggested_settings",
    ],
    "policies.auto": ["Auto"],
    "policies.base": ["Policy", "View"],
    "policies.cklucb": ["CKLUCB"],
    "policies.directed": ["DEL"],
    "policies.imed": ["IMED"],
    "policies.klucb": ["KLUCB"],
    "policies.light": ["Light"],
    "policies.ossb": ["OSSB"],
    "policies.thompson": ["Thompson"],
    "transfer.auto": ["AutoTransfer"],
    "transfer.denoised": ["Denoised"],
    "transfer.pairwise": ["Pairwise"],
    "transfer.prior": ["Prior"],
    "transfer.quantile": ["Max", "Quantile"],
    "transfer.registry": ["learn"],
    "storage.logs": ["read_history"],
    "live.bandit": ["Bandit"],
    "live.fleet": ["Fleet"],
    "live.study": ["Study"],
    "lab.backtest": ["backtest"],
    "lab.scenarios": ["scenario"],
    "lab.simulation": ["replay", "simulate"],
}
_HOME = {name: home for home, names in _HOMES.items() for name in names}
__all__ = sorted(_HOME)


def __getattr__(name: str) -> Any:
    if name == "testing":
        return import_module("slopewise.testing")
    if name == "__version__":
        return import_module("importlib.metadata").version("slopewise")
    if name not in _HOME:
        raise AttributeError(f"module 'slopewise' has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f"slopewise.{_HOME[name]}"), name)
    return value


def __dir__() -> list[str]:
    return __all__
