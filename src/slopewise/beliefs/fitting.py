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
    """The tried arms of each episode in turn. Arrays are `(cells,)` unless marked."""

    starts: Ints  # (episodes + 1,) where each episode's begin
    sites: Ints
    trials: Floats
    totals: Floats
    expected: Floats  # what the other arms of its episode say of it, to read its counts against...
    variances: Floats  # ...and how surely
    readings: Floats  # its counts, as a Gaussian observation of this precision
    precisions: Floats
    freedom: Floats  # the share of a reading that the shapes do not explain
    residuals: Floats
    shifts: Floats  # of its own episode's usual curve


class Shapes(NamedTuple):
    """Arrays are `(rank,)` unless marked."""

    curves: Floats  # (sites, rank)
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
    """What each site has of its own, in the usual curve and in an episode. Arrays are `(sites,)`."""

    usual: Floats  # the whole usual curve
    offsets: Floats
    offset_variances: Floats
    nuggets: Floats
    pulls: Floats  # how the episodes' residuals pull on it
    known: Floats
    precisions: Floats
    spread: Floats  # (2,) the variance of offsets, and the nugget that sites have in common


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
    _move_nuggets(first_nugget, joint, cells, own)


@vector_call
def _weigh(family: int, noise: float, cells: Cells, shapes: Shapes, nuggets: Floats, m: int) -> None:
    """Read one episode's counts, and find how surely they fix its weights."""
    covariance, rank = shapes.covariances[m], len(shapes.bands)
    for k in range(rank):
        for other in range(rank):
            covariance[k, other] = shapes.inverse[k, other]
    for cell in range(cells.starts[m], cells.starts[m + 1]):
        trials, curve = cells.trials[cell], shapes.curves[cells.sites[cell]]
        centre, prior_trials = clip_latent(family, cells.expected[cell]), noise / cells.variances[cell]
        move = observe(family, centre, prior_trials, trials, cells.totals[cell])
        cells.readings[cell] = centre + move * (1 + prior_trials / trials)
        cells.precisions[cell] = trials / (noise + trials * nuggets[cells.sites[cell]])
        for k in range(rank):
            scale = cells.precisions[cell] * curve[k]
            for other in range(rank):
                covariance[k, other] += scale * curve[other]
    invert(covariance, rank)
    for cell in range(cells.starts[m], cells.starts[m + 1]):
        spread, curve = 0.0, shapes.curves[cells.sites[cell]]
        for k in range(rank):
            spread += curve[k] * dot(covariance[k], curve)
        cells.freedom[cell] = max(1 - cells.precisions[cell] * max(spread, 0.0), 1e-9)
        cells.variances[cell] = max(spread, 0.0) / cells.freedom[cell]
    for k in range(rank):
        for other in range(rank):
            shapes.covariance_sum[k, other] += covariance[k, other]


@vector_call
def _explain(cells: Cells, shapes: Shapes, own: Offsets) -> None:
    """Each episode's weights and residuals about the usual curve as it stands."""
    (episodes, rank), scores = shapes.weights.shape, shapes.squares
    for site in range(len(own.pulls)):
        own.pulls[site] = 0.0
    for m in range(episodes):
        for k in range(rank):
            scores[k] = 0.0
        for cell in range(cells.starts[m], cells.starts[m + 1]):
            site = cells.sites[cell]
            cells.residuals[cell] = cells.readings[cell] - own.usual[site] - cells.shifts[cell]
            pull = cells.precisions[cell] * cells.residuals[cell]
            for k in range(rank):
                scores[k] += pull * shapes.curves[site, k]
        for k in range(rank):
            shapes.weights[m, k] = dot(shapes.covariances[m, k], scores)
        for cell in range(cells.starts[m], cells.starts[m + 1]):
            cells.residuals[cell] -= dot(shapes.weights[m], shapes.curves[cells.sites[cell]])
            own.pulls[cells.sites[cell]] += cells.precisions[cell] * cells.residuals[cell]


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
    for site in range(len(curves)):
        own.precisions[site] = own.known[site] = 0.0
    for cell in range(len(cells.sites)):
        own.precisions[cells.sites[cell]] += cells.precisions[cell]
        own.known[cells.sites[cell]] += cells.precisions[cell] * cells.freedom[cell]
    for site in range(len(curves)):
        move = (own.pulls[site] - prior * own.offsets[site]) / (own.precisions[site] + prior)
        own.offsets[site] += move
        own.usual[site] += move
        # Where the shapes span a site they claim its mean first, and leave the offset nothing to know.
        outside = min(max(1 - dot(curves[site], curves[site]) / len(curves), 0.0), 1.0)
        own.offset_variances[site] = outside / (own.known[site] + prior)
        squares, known = squares + own.offsets[site] ** 2, known + outside - prior * own.offset_variances[site]
    own.spread[0] = squares / known


@vector_call
def _move_nuggets(first_nugget: float, joint: bool, cells: Cells, own: Offsets) -> None:
    squares, all_squares, all_known = own.pulls, first_nugget, 1.0
    for site in range(len(squares)):
        squares[site] = own.known[site] = 0.0
    for cell in range(len(cells.sites)):
        site = cells.sites[cell]
        share = own.nuggets[site] * cells.precisions[cell]
        # The site's usual mean was fitted to this cell, among others, and took a part of its residual.
        taken = cells.precisions[cell] * max(own.offset_variances[site], 1 / (own.precisions[site] + 1 / own.spread[0]))
        squares[site] += (share * cells.residuals[cell]) ** 2
        own.known[site] += share * cells.freedom[cell] * max(1 - taken * cells.freedom[cell], 0.0)
    for site in range(len(squares)):
        all_squares, all_known = all_squares + squares[site], all_known + own.known[site]
    own.spread[1] = common = all_squares / all_known
    for site in range(len(squares)):
        apart = (squares[site] + SHRINK_EPISODES * common) / (own.known[site] + SHRINK_EPISODES)
        own.nuggets[site] = apart if joint else common
    for cell in range(len(cells.sites)):
        cells.expected[cell] = cells.readings[cell] - cells.residuals[cell] / cells.freedom[cell]
        cells.variances[cell] += own.nuggets[cells.sites[cell]]
