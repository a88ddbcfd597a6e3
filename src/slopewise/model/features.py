"""What is known of an episode before it starts: numbers, texts, and None for unknown."""

import math
import numbers
from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal
from typing import TypeAlias

import numpy as np

from slopewise.model import checks
from slopewise.model.errors import InputError

Feature: TypeAlias = float | str | None
Features: TypeAlias = Mapping[str, Feature]
MOST_FEATURES = 1000
NO_FEATURES: Features = {}


def checked_features(given: object) -> dict[str, Feature]:
    """Return one episode's features by name, with None for NaN."""
    return {name: _value(value, name) for name, value in _items(given)}


def checked_columns(given: object, episodes: int) -> dict[str, tuple[Feature, ...]]:
    """Return a history's features by name, each with one value for each episode."""
    columns = {}
    for name, values in _items(given):
        if isinstance(values, str | bytes | Mapping) or not isinstance(values, Iterable):
            raise InputError(f"the feature {name!r} needs a list with one value for each episode, not {values!r}")
        columns[name] = tuple(_value(value, name) for value in values)
        if len(columns[name]) != episodes:
            raise InputError(f"the feature {name!r} has {len(columns[name])} values for {episodes} episodes")
    return columns


def columns_of(episodes: Sequence[Features]) -> dict[str, tuple[Feature, ...]]:
    names = dict.fromkeys(name for features in episodes for name in features)
    return {name: tuple(features.get(name) for features in episodes) for name in names}


def row_of(columns: Mapping[str, Sequence[Feature]], episode: int) -> dict[str, Feature]:
    return {name: values[episode] for name, values in columns.items()}


def _items(given: object) -> Iterable[tuple[str, object]]:
    if given is None:
        return ()
    if not isinstance(given, Mapping) or not all(isinstance(name, str) for name in given):
        raise InputError(f"features must map names, as text, to their values, not be {given!r:.80}")
    if len(given) > MOST_FEATURES:
        raise InputError(f"{len(given):,} features are more than the limit of {MOST_FEATURES:,}")
    return given.items()


def _value(value: object, name: str) -> Feature:
    if value is None:
        return None
    if isinstance(value, str):
        return str(value)
    if not isinstance(value, float | int | numbers.Real | np.bool_ | Decimal):
        raise InputError(f"the feature {name!r} must be a number, a text or None, not {value!r:.80}")
    if isinstance(value, float | np.floating) and math.isnan(value):
        return None
    return checks.number(value, f"the feature {name!r}")
