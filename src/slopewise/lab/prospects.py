"""What a forecast takes from a study."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from slopewise.model.errors import InputError
from slopewise.model.names import AnyName
from slopewise.model.placing import subset
from slopewise.study.arms import offered_in
from slopewise.study.learning import history_of_rows
from slopewise.study.managing import drafted
from slopewise.study.study import Study


def prospects_of(study: Study, episode: AnyName = None, options: Mapping[str, Any] | None = None) -> dict[str, Any]:
    """`forecast`'s arguments for an episode as these options would leave it, or else for the study's own arms."""
    if episode is None:
        if (listed := study.arms) is None:
            raise InputError("in this study each episode has its own arms, so name an EPISODE")
        places = [place for place, arm in enumerate(listed.names) if arm not in study.retired]
        return {"arms": subset(listed, places), "history": study.history, "aim": study.access.aim}
    (row,), _ = drafted(study, {episode: options or {}})
    with study.access.reading() as transaction:
        transaction.load_all(others := transaction.episodes(apart_from=[row]))
    past, control = history_of_rows(transaction, others), row.traits.control
    return {
        "arms": subset(row.paid, np.flatnonzero(offered_in(transaction, row)).tolist()),
        "history": past if past.lengths.any() else study.history,
        "features": row.traits.features,
        "control": None if control is None else row.arms.names[control],
        "aim": row.traits.aim or study.access.aim,
    }
