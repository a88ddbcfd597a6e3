"""An episode's settings as plain values, both ways, for the command and the server."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from slopewise.model.errors import InputError
from slopewise.model.metrics import Limit
from slopewise.model.names import AnyName, text_of
from slopewise.study.arms import find_name
from slopewise.study.catalogue import arms_for
from slopewise.study.flags import flag_type
from slopewise.study.study import Study


def change(study: Study, episode: AnyName, given: Mapping[str, Any]) -> None:
    """`Study.describe` for one episode, whose arms may be spelt as text. `arms` and `coords` are lists."""
    options = {name: value for name, value in given.items() if value is not None}
    if "coords" in options and "arms" not in options:
        raise InputError("`coords` are those of `arms`")
    if "arms" in options:
        options["arms"] = arms_for(study, episode, options["arms"], options.pop("coords", ()))
    known = options.get("arms") or (study[episode].arms if episode in study else study.arms)
    named: Any = partial(find_name, known) if known else lambda name: name
    for option in ("payoff", "split"):
        if isinstance(options.get(option), Mapping):
            options[option] = {named(arm): value for arm, value in options[option].items()}
    options |= {"allowed": list(map(named, options["allowed"]))} if "allowed" in options else {}
    options |= {"control": named(options["control"])} if "control" in options else {}
    options |= (
        {"limits": {name: Limit(**ends) for name, ends in options["limits"].items()}} if "limits" in options else {}
    )
    study.describe({episode: options})


def settings_of(study: Study, name: AnyName, floats: bool = False) -> dict[str, Any]:
    episode = study[name]
    arms, limits = episode.arms, {metric: vars(limit) for metric, limit in episode.limits.items()}
    payoff = {text_of(arm): float(arms.payoff[arms.position(arm)]) for arm in episode.allowed}
    found = {"episode": episode.name, "flag": episode.flag, "type": flag_type(arms, floats), "payoff": payoff}
    return found | {"features": episode.features, "control": episode.control, "aim": episode.aim, "limits": limits}
