"""A pass of the curve fit, against the same pass in dense matrices."""

import copy

import numpy as np
import pytest
from helpers import seeds
from hypothesis import given
from hypothesis import strategies as st

import slopewise as sw
from slopewise.transfer.curves import CurveFit


def slow_pass(fit, joint):
    """For Gaussian rewards, whose readings are the averages. Returns the usual curve, W and the nuggets."""
    model = copy.deepcopy(fit.model)
    basis, w, count = model.shapes, model.root @ model.root.T, len(model.weights)
    (trials, totals), spread = np.zeros((2, count, len(basis))), model.offset_variance
    trials[fit.sites.owners, fit.sites.of_cells], totals[fit.sites.owners, fit.sites.of_cells] = fit.sites.counts[:2]
    readings, precisions = totals / np.maximum(trials, 1), trials / (fit.noise + trials * model.nuggets)
    covariances = np.array([np.linalg.inv(basis.T @ np.diag(p) @ basis + np.linalg.inv(w)) for p in precisions])
    freedom = 1 - precisions * np.array([np.diag(basis @ c @ basis.T) for c in covariances])

    def explain(usual):
        weights = np.array([c @ basis.T @ s for c, s in zip(covariances, precisions * (readings - usual), strict=True)])
        return weights, precisions * (readings - usual - weights @ basis.T)

    known = count * w - covariances.sum(axis=0)
    curvature = np.linalg.inv(w) @ known @ np.linalg.inv(w) + np.diag(1 / model._usual_variances)
    slope = explain(model.usual)[1].sum(axis=0) @ basis - model.usual_weights / model._usual_variances
    shared = model.usual + basis @ np.linalg.solve(curvature, slope)
    usual = shared.copy()
    usual += (explain(usual)[1].sum(axis=0) - model.offsets / spread) / (precisions.sum(axis=0) + 1 / spread)
    offsets, told = model.offsets + usual - shared, (precisions * freedom).sum(axis=0)
    outside = np.clip(1 - (basis**2).sum(axis=1) / len(basis), 0, 1)
    doubts = outside / (told + 1 / spread)
    spread = (model._first_nugget + offsets @ offsets) / (1 + (outside - doubts / spread).sum())
    left = 1 - precisions * freedom * np.maximum(doubts, 1 / (precisions.sum(axis=0) + 1 / spread))
    (weights, pulls), kept = explain(usual), (count - 1) / count
    if joint:
        root = model.root @ np.linalg.inv(np.linalg.cholesky(known * kept + 3 * w))
        w = root @ (weights.T @ weights + 3 * np.diag(model.band_variances)) @ root.T
    else:
        shares = np.bincount(model._bands, (weights**2).sum(axis=0) / model._broad_variances) + 0.7
        shares /= np.bincount(model._bands, np.diag(known) / np.diag(w) * kept) + 1
        w = np.diag(shares[model._bands] * model._broad_variances)
    squares, known = (
        ((model.nuggets * pulls) ** 2).sum(axis=0),
        model.nuggets * (precisions * freedom * left.clip(0)).sum(axis=0),
    )
    common = (squares.sum() + model._first_nugget) / (known.sum() + 1)
    return usual, w, (squares + 3 * common) / (known + 3) if joint else np.full(len(usual), common)


@given(seeds, st.sampled_from([3, 7, 40]), st.booleans())
def test_a_pass_is_mackays_update(seed, count, joint):
    rng = np.random.default_rng(seed)
    arms, trials = sw.Arms(rng.random(count), family="gaussian", variance=0.5), rng.choice([0, 2, 50], (6, count))
    trials[:, 0] += 1
    fit = CurveFit(sw.History(arms, trials, trials * rng.normal(rng.random(count), 0.3, trials.shape)))
    expected = slow_pass(fit.free() if joint else fit, joint)
    fit.model.improve(joint)
    for ours, theirs in zip(
        (fit.model.usual, fit.model.root @ fit.model.root.T, fit.model.nuggets), expected, strict=True
    ):
        assert ours == pytest.approx(theirs, rel=1e-6, abs=1e-9)
