"""Extremely randomised trees from features to curves. scikit-learn grows it, and it is kept as plain arrays."""

import math
import warnings
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from slopewise.compiled.types import Floats, Ints
from slopewise.model.features import Feature
from slopewise.model.transfer import Forest

TREES = 100  # steadiness against time
# Larger and fewer leaves see through more noise, and less detail.
LEAST_LEAF = 1  # episodes
MOST_LEAVES = 100  # of one tree
MOST_TEXTS = 50  # of one feature; the rarer ones count as never seen
RANK = 32  # principal components of the curves that the trees predict
LEVEL_WEIGHT = 0.3  # of a curve's level beside its shape, when trees split: only the shape says which arm is best


def grow(features: Mapping[str, Sequence[Feature]], curves: Floats, weights: Floats) -> tuple[Forest, Floats] | None:
    """Return a forest, and its out-of-bag prediction of each episode's curve; None if no feature varies."""
    from sklearn.ensemble import ExtraTreesRegressor

    columns = _columns_of(features)
    if not columns:
        return None
    level = curves.mean(axis=1, keepdims=True)
    targets = curves - (1 - LEVEL_WEIGHT) * level
    axes = np.linalg.svd(targets[-1000:], full_matrices=False)[2][:RANK]
    shapes = axes + (1 / LEVEL_WEIGHT - 1) * axes.mean(axis=1, keepdims=True)
    unit = targets.std() or 1.0
    leaf = max(LEAST_LEAF, len(curves) // MOST_LEAVES)
    model = ExtraTreesRegressor(
        TREES, min_samples_leaf=leaf, max_features=1.0, bootstrap=True, oob_score=True, random_state=0
    )
    table = encoded(columns, features, len(curves))
    scores = targets @ axes.T / unit
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of a single target's shape, and of episodes that every tree saw
        model.fit(table, scores, weights)
    trees = [estimator.tree_ for estimator in model.estimators_]
    roots = np.cumsum([0, *(tree.node_count for tree in trees)])
    tests = [_node_tests(tree, root) for root, tree in zip(roots, trees, strict=False)]
    thresholds = np.concatenate([tree.threshold for tree in trees]).clip(-1e300, 1e300)
    values = np.concatenate([tree.value[:, :, 0] for tree in trees]) * unit
    ranges = np.column_stack([np.nanmin(table, axis=0), np.nanmax(table, axis=0), model.feature_importances_])
    forest = Forest(
        columns=tuple(columns),
        ranges=ranges,
        roots=roots[:-1],
        tests=np.concatenate(tests).astype(np.int64),
        thresholds=thresholds,
        values=values,
        shapes=shapes,
    )
    return forest, model.oob_prediction_.reshape(len(curves), -1) * unit @ shapes


def _columns_of(features: Mapping[str, Sequence[Feature]]) -> list[tuple[str, str | None]]:
    """Return the columns of the features that vary: (name, None) for numbers, and (name, text) for a recurring text."""
    columns: list[tuple[str, str | None]] = []
    for name, values in features.items():
        texts = Counter(value for value in values if isinstance(value, str))
        if len(set(values)) > 1:
            if any(isinstance(value, float) for value in values):
                columns.append((name, None))
            columns += [(name, text) for text, count in texts.most_common(MOST_TEXTS) if count > 1]
    return columns


def _node_tests(tree: Any, root: int) -> Ints:
    """Return the rows of `Forest.tests` for a scikit-learn tree whose nodes are numbered from `root`."""
    nodes = np.arange(len(tree.children_left))
    low = np.where(tree.children_left < 0, nodes, tree.children_left) + root  # a leaf leads to itself
    high = np.where(tree.children_right < 0, nodes, tree.children_right) + root
    unknown = np.where(tree.missing_go_to_left, low, high)
    return np.column_stack([np.maximum(tree.feature, 0), low, high, unknown])


def encoded(columns: Sequence[tuple[str, str | None]], features: Mapping[str, Sequence[Feature]], count: int) -> Floats:
    """Return the `(count, columns)` feature table, NaN for unknown, rounded to the single precision of the trees."""

    def code(value: Feature, text: str | None) -> float:
        if value is None:
            return math.nan
        if text is not None:
            return float(value == text)
        if isinstance(value, float):
            return min(max(value, -1e38), 1e38)
        return math.nan

    table = [[code(value, text) for value in features.get(name) or [None] * count] for name, text in columns]
    return np.array(table, np.float32).T.astype(np.float64)


def familiarity(forest: Forest, table: Floats) -> Floats:
    """For each row, the share of the forest's splits that rest on values such as it has seen."""
    low, high, shares = forest.ranges.T
    seen = np.abs(table - (low + high) / 2) <= 0.6 * (high - low)
    for name in {name for name, text in forest.columns if text is not None}:
        texts = [place for place, column in enumerate(forest.columns) if column[0] == name and column[1] is not None]
        seen[:, texts] = (table[:, texts] == 1).any(axis=1, keepdims=True)
    return np.asarray(np.minimum(seen @ shares, 1.0))


def predicted_weights(forest: Forest, table: Floats) -> Floats:
    """Return `(rows, rank)` the weights on the forest's shapes, whose sum is a departure from the usual curve."""
    rows = np.arange(len(table))[:, None]
    nodes = np.tile(forest.roots, (len(table), 1))
    while True:
        values = table[rows, forest.tests[nodes, 0]]
        following = forest.tests[nodes, np.where(np.isnan(values), 3, 1 + (values > forest.thresholds[nodes]))]
        if (following == nodes).all():
            return np.asarray(forest.values[nodes].mean(axis=1))
        nodes = following
