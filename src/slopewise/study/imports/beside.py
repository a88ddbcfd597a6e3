"""What an imported history says of an episode beside its outcomes: features, metrics and traffic."""

from collections.abc import Sequence

import numpy as np

from slopewise.formats.progress import encode_beside
from slopewise.model.features import Feature
from slopewise.model.history import Past, intend
from slopewise.model.pooling import padded
from slopewise.model.traffic import Traffic
from slopewise.study.database.transaction import Transaction
from slopewise.study.imports.incoming import Imported, ImportOptions
from slopewise.study.imports.metrics import take_metrics

_NO_TRAFFIC = Traffic()


def has_beside(past: Past) -> bool:
    """Return whether it has metrics, failures, or anything to say of its traffic."""
    return bool(past.log.metrics) or past.log.traffic != _NO_TRAFFIC


def take_intended(episodes: Sequence[Imported]) -> set[int]:
    """Take any intended splits into rows that have their traffic, and return the ids of those that changed."""
    changed = set()
    for row, past, places in episodes:
        before = row.state.log.traffic.intended
        if past.log.traffic.intended:
            shares = np.bincount(places, padded(past.log.traffic.intended, len(places)))
            intend(row.past, padded(shares, len(row.arms)).tolist())
        if row.state.log.traffic.intended != before:
            changed.add(row.id)
    return changed


def take_beside(transaction: Transaction, episodes: Sequence[Imported], options: ImportOptions) -> set[int]:
    """Take the rest into rows that have their traffic, and return the ids of those that changed."""
    before = [encode_beside(episode.row.state.log) for episode in episodes]
    take_metrics(transaction, episodes, options)
    for episode in episodes:
        _take_traffic(episode)
    rows = [episode.row for episode in episodes]
    return {row.id for row, old in zip(rows, before, strict=True) if encode_beside(row.state.log) != old}


def _take_traffic(episode: Imported) -> None:
    """Add the file's record of traffic to the episode's. What the study has already decided stands."""
    row, past, places = episode
    ours = row.state.log.traffic
    theirs = past.log.traffic.moved(dict(enumerate(places)), len(row.arms))
    planned = {key: own for key, own in theirs.periods.items() if own.plans != [theirs.intended]}
    ours.periods = planned | ours.periods
    ours.ordinary = list(dict.fromkeys([*ours.ordinary, *theirs.ordinary]))
    ours.in_parts = ours.in_parts or theirs.in_parts
    decided = {*ours.accepted, *ours.left_out}
    ours.raised = [*ours.raised, *(key for key in theirs.raised if key not in decided)]
    ours.decide(theirs.accepted, trusted=True)
    ours.decide(set(theirs.left_out) - {*ours.accepted, *ours.left_out}, trusted=False)


def new_features(episode: Imported) -> dict[str, Feature]:
    """Return the file's features of an episode, if any of them is news."""
    features = {name: value for name, value in episode.past.features.items() if value is not None}
    if features.items() <= episode.row.traits.features.items():
        return {}
    return dict(features)
