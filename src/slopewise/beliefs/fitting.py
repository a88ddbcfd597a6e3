"""One pass of fitting a Gaussian model of curves to many episodes' ragged and noisy counts.

An episode's latent curve is the usual curve, plus shapes with weights w ~ N(0, W), plus a nugget per
arm. The updates are MacKay's fixed-point ones, which need far fewer passes than EM when most arms
were barely tried.
"""

from typing import NamedTuple

from slopewise.compiled.jit import kernel, vector_call
from slopewise.compiled.linalg import cholesky, dot, invert
from slopewise.compiled.types import Floats, Ints
from slopewise.model.families import clip_latent, observe

SHRINK_EPISODES = 3.0  # what the smooth fit counts as in the joint one: more is steadier, and less free
FIRST_GUESS = 0.7  # the share of the broad prior's variance that each starts at, as one observation


class Cells(NamedTuple):
    """Arrays are `(episodes, K)`."""

    trials: Floats
    totals: Floats
    expected: Floats  # what the other arms of its episode say of each arm, to read its counts against...
    variances: Floats  # ...and how surely; known for tried arms only
    readings: Floats  # its counts, as a Gaussian observation of this precision
    precisions: Floats
    freedom: Floats  # the share of a reading that the shapes do not explain
    residuals: Floats
    shifts: Floats  # of its own episode's usual curve


class Shapes(NamedTuple):
    """Arrays are `(rank,)` unless marked."""

    curves: Floats  # (K, rank)
    bands: Ints
    broad_variances: Floats
    band_variances: Floats  # the smooth fit: one variance for each band
    usual_weights: Floats
    usual_variances: Floats
    squares: Floats  # what a pass has gathered for each variance
    known: Floats
    weights: Floats  # (episodes, rank)
    covariances: Floats  # (episodes, rank, rank) of those weights
    root: Floats  # (rank, rank) W is root × rootᵀ
    inverse: Floats  # (rank, rank) of W
    scatter: Floats  # (rank, rank) of the weights
    covariance_sum: Floats  # (rank, rank) over the episodes
    usual_covariance: Floats  # (rank, rank)


class Offsets(NamedTuple):
    """What each arm has of its own, in the usual curve and in an episode. Arrays are `(K,)`."""

    usual: Floats  # the whole usual curve
    offsets: Floats
    offset_variances: Floats
    nuggets: Floats
    pulls: Floats  # how the episodes' residuals pull on it
    known: Floats
    spread: Floats  # (1,) the variance of offsets


@kernel
def improve(
    family: int, noise: float, first_nugget: float, joint: bool, cells: Cells, shapes: Shapes, own: Offsets
) -> None:
    """A `joint` pass frees all of W; any other keeps it diagonal, with one variance for each band."""
    episodes, rank = shapes.weights.shape
    for k in range(rank):
        for other in range(rank):
            shapes.covariance_sum[k, other], shapes.inverse[k, other] = 0.0, dot(shapes.root[k], shapes.root[other])
    invert(shapes.inverse, rank)
    for episode in range(episodes):
        _weigh(family, noise, cells, shapes, own.nuggets, episode)
    _explain(cells, shapes, own)
    _move_usual_curve(shapes, own)
    _explain(cells, shapes, own)
    _move_offsets(first_nugget, cells, shapes.curves, own)
    _explain(cells, shapes, own)
    # The usual curve was fitted to these episodes, and took one episode's share of their spread.
    kept = max(episodes - 1, 0.5) / episodes
    if joint:
        _move_root(kept, shapes)
    else:
        for k in range(rank):
            shapes.squares[k] = 0.0
            for episode in range(episodes):
                shapes.squares[k] += shapes.weights[episode, k] ** 2
            shapes.known[k] = (episodes - shapes.covariance_sum[k, k] / shapes.band_variances[k]) * kept
        _pool_by_band(shapes, shapes.band_variances)
        for k in range(rank):
            shapes.root[k, k] = shapes.band_variances[k] ** 0.5
    _move_nuggets(first_nugget, joint, kept, cells, own)


@vector_call
def _weigh(family: int, noise: float, cells: Cells, shapes: Shapes, nuggets: Floats, m: int) -> None:
    """Read one episode's counts, and find how surely they fix its weights."""
    covariance, (arms, rank) = shapes.covariances[m], shapes.curves.shape
    for k in range(rank):
        for other in range(rank):
            covariance[k, other] = shapes.inverse[k, other]
    for arm in range(arms):
        trials, curve = cells.trials[m, arm], shapes.curves[arm]
        if trials > 0:
            centre, prior_trials = clip_latent(family, cells.expected[m, arm]), noise / cells.variances[m, arm]
            move = observe(family, centre, prior_trials, trials, cells.totals[m, arm])
            cells.readings[m, arm] = centre + move * (1 + prior_trials / trials)
            cells.precisions[m, arm] = trials / (noise + trials * nuggets[arm])
            for k in range(rank):
                scale = cells.precisions[m, arm] * curve[k]
                for other in range(rank):
                    covariance[k, other] += scale * curve[other]
    invert(covariance, rank)
    for arm in range(arms):
        spread = 0.0
        for k in range(rank if cells.trials[m, arm] > 0 else 0):
            spread += shapes.curves[arm, k] * dot(covariance[k], shapes.curves[arm])
        cells.freedom[m, arm] = max(1 - cells.precisions[m, arm] * max(spread, 0.0), 1e-9)
        cells.variances[m, arm] = max(spread, 0.0) / cells.freedom[m, arm]
    for k in range(rank):
        for other in range(rank):
            shapes.covariance_sum[k, other] += covariance[k, other]


@vector_call
def _explain(cells: Cells, shapes: Shapes, own: Offsets) -> None:
    """Each episode's weights and residuals about the usual curve as it stands."""
    (episodes, arms), rank, scores = cells.trials.shape, len(shapes.bands), shapes.squares
    for arm in range(arms):
        own.pulls[arm] = 0.0
    for m in range(episodes):
        for k in range(rank):
            scores[k] = 0.0
        for arm in range(arms):
            pull = cells.precisions[m, arm] * (cells.readings[m, arm] - own.usual[arm] - cells.shifts[m, arm])
            for k in range(rank if pull else 0):
                scores[k] += pull * shapes.curves[arm, k]
        for k in range(rank):
            shapes.weights[m, k] = dot(shapes.covariances[m, k], scores)
        for arm in range(arms):
            if cells.trials[m, arm] > 0:
                fitted = own.usual[arm] + cells.shifts[m, arm] + dot(shapes.weights[m], shapes.curves[arm])
                cells.residuals[m, arm] = cells.readings[m, arm] - fitted
                own.pulls[arm] += cells.precisions[m, arm] * cells.residuals[m, arm]


@vector_call
def _move_usual_curve(shapes: Shapes, own: Offsets) -> None:
    (episodes, rank), covariance, scores = shapes.weights.shape, shapes.usual_covariance, shapes.squares
    for k in range(rank):
        for other in range(rank):
            scores[other] = dot(shapes.inverse[k], shapes.covariance_sum[other])
        for other in range(rank):
            covariance[k, other] = episodes * shapes.inverse[k, other] - dot(scores, shapes.inverse[other])
        covariance[k, k] += 1 / shapes.usual_variances[k]
    invert(covariance, rank)
    for k in range(rank):
        scores[k] = -shapes.usual_weights[k] / shapes.usual_variances[k]
        for arm in range(len(own.usual)):
            scores[k] += own.pulls[arm] * shapes.curves[arm, k]
    for k in range(rank):
        move = dot(covariance[k], scores)
        shapes.usual_weights[k] += move
        for arm in range(len(own.usual)):
            own.usual[arm] += move * shapes.curves[arm, k]
    for k in range(rank):
        shapes.squares[k], shapes.known[k] = (
            shapes.usual_weights[k] ** 2,
            1 - covariance[k, k] / shapes.usual_variances[k],
        )
    _pool_by_band(shapes, shapes.usual_variances)
    shapes.usual_variances[0] = shapes.broad_variances[0]


@vector_call
def _move_root(kept: float, shapes: Shapes) -> None:
    """MacKay's ratio of squared weights to well-determined weights, as triangular roots."""
    (episodes, rank), root, scatter, known = shapes.weights.shape, shapes.root, shapes.scatter, shapes.covariance_sum
    for k in range(rank):
        for other in range(rank):
            known[k, other] = (episodes * kept + SHRINK_EPISODES) * dot(root[k], root[other]) - kept * known[k, other]
            scatter[k, other] = SHRINK_EPISODES * shapes.band_variances[k] if k == other else 0.0
        for m in range(episodes):
            for other in range(rank):
                scatter[k, other] += shapes.weights[m, k] * shapes.weights[m, other]
    cholesky(known, rank)
    cholesky(scatter, rank)
    for column in range(rank):  # root × known⁻¹ × scatter; column by column, the old root is no longer needed
        for k in range(column, rank):
            for other in range(column, k):
                scatter[k, column] -= known[k, other] * scatter[other, column]
            scatter[k, column] /= known[k, k]
        for k in range(column, rank):
            root[k, column] *= scatter[column, column]
            for other in range(column + 1, k + 1):
                root[k, column] += root[k, other] * scatter[other, column]


@vector_call
def _pool_by_band(shapes: Shapes, variances: Floats) -> None:
    for k in range(len(variances)):
        share, known = FIRST_GUESS, 1.0
        for other in range(len(variances)):
            if shapes.bands[other] == shapes.bands[k]:
                share += shapes.squares[other] / shapes.broad_variances[other]
                known += max(shapes.known[other], 0.0)
        variances[k] = share / known * shapes.broad_variances[k]


@vector_call
def _move_offsets(first_nugget: float, cells: Cells, curves: Floats, own: Offsets) -> None:
    prior, squares, known = 1 / own.spread[0], first_nugget, 1.0
    for arm in range(len(curves)):
        precision = own.known[arm] = 0.0
        for m in range(len(cells.trials)):
            precision += cells.precisions[m, arm]
            own.known[arm] += cells.precisions[m, arm] * cells.freedom[m, arm]
        move = (own.pulls[arm] - prior * own.offsets[arm]) / (precision + prior)
        own.offsets[arm] += move
        own.usual[arm] += move
        # Where the shapes span an arm they claim its mean first, and leave the offset nothing to know.
        outside = min(max(1 - dot(curves[arm], curves[arm]) / len(curves), 0.0), 1.0)
        own.offset_variances[arm] = outside / (own.known[arm] + prior)
        squares, known = squares + own.offsets[arm] ** 2, known + outside - prior * own.offset_variances[arm]
    own.spread[0] = squares / known


@vector_call
def _move_nuggets(first_nugget: float, joint: bool, kept: float, cells: Cells, own: Offsets) -> None:
    (episodes, arms), squares, all_squares, all_known = cells.trials.shape, own.pulls, first_nugget, 1.0
    for arm in range(arms):
        squares[arm], own.known[arm] = 0.0, own.known[arm] * own.nuggets[arm] * kept
        for m in range(episodes):
            squares[arm] += (own.nuggets[arm] * cells.precisions[m, arm] * cells.residuals[m, arm]) ** 2
        all_squares, all_known = all_squares + squares[arm], all_known + own.known[arm]
    for arm in range(arms):
        common = all_squares / all_known
        apart = (squares[arm] + SHRINK_EPISODES * common) / (own.known[arm] + SHRINK_EPISODES)
        own.nuggets[arm] = apart if joint else common
        for m in range(episodes):
            cells.expected[m, arm] = cells.readings[m, arm] - cells.residuals[m, arm] / cells.freedom[m, arm]
            cells.variances[m, arm] += own.nuggets[arm]
