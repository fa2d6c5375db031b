import numpy as np
import pytest
from numpy.testing import assert_allclose
from signature import oracles
from sklearn.cluster import KMeans
from sklearn.mixture import GaussianMixture

from xocluster.signature.kernels.centres import nearest, scattered, settle
from xocluster.signature.mixture.gaussians import Mixture, gaussians_of, moments_of


def cloud(width):
    """Rows, and whole weights, which a peer can take as repeats."""
    random = np.random.default_rng(width)
    rows = random.normal(size=(700, width)) + 2 * random.integers(3, size=(700, 1))
    return rows, random.integers(1, 5, 700)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("width", [1, 6, 13])
def test_weighted_em_matches_scikit_learn_from_the_same_start(width):
    rows, weights = cloud(width)
    mixture = Mixture(
        np.full(3, 1 / 3), rows[:3].copy(), np.tile(np.eye(width), (3, 1, 1))
    )
    peer = GaussianMixture(
        3,
        reg_covar=0.01,
        tol=0,
        max_iter=12,
        weights_init=mixture.weights,
        means_init=mixture.means,
        precisions_init=mixture.covariances,
    ).fit(rows.repeat(weights, axis=0))
    for _ in range(12):
        mixture = gaussians_of(rows, mixture.posteriors(rows)[0] * weights, 0.01)
    for ours, theirs in zip(
        mixture, (peer.weights_, peer.means_, peer.covariances_), strict=True
    ):
        assert_allclose(ours, theirs, atol=1e-9)
    shares, likelihoods = mixture.posteriors(rows)
    assert_allclose(shares.T, peer.predict_proba(rows), atol=1e-9)
    assert_allclose(likelihoods, peer.score_samples(rows), atol=1e-8)


@pytest.mark.parametrize("width", [1, 6])
def test_weighted_k_means_matches_scikit_learn_from_the_same_start(width):
    rows, weights = cloud(width)
    points, centres = np.ascontiguousarray(rows.T), rows[:3].copy()
    peer = KMeans(3, init=rows[:3], n_init=1, tol=0).fit(rows, sample_weight=weights)
    misfit = settle(points, weights.astype(float), centres)
    assert misfit == pytest.approx(peer.inertia_, rel=1e-4)
    assert_allclose(centres, peer.cluster_centers_, atol=0.01)
    assert np.mean(nearest(points, centres)[0] == peer.labels_) > 0.995


def test_starts_are_drawn_by_weight_and_by_distance():
    points, weights = np.array([[0.0, 1, 3]]), np.array([6.0, 3, 1])
    draws = np.random.default_rng(0).random((4000, 2))
    starts = np.array([scattered(points, weights, pair)[:, 0] for pair in draws])
    assert np.mean(starts[:, 0] == 0) == pytest.approx(0.6, abs=0.03)
    assert np.mean(starts[starts[:, 0] == 0, 1] == 3) == pytest.approx(0.75, abs=0.03)


def test_a_round_mixture_has_the_mean_variance_and_one_weight():
    rows, _ = cloud(4)
    groups = np.digitize(rows[:, 0], [0, 1]) == np.arange(3)[:, None]
    own = gaussians_of(rows, groups.astype(float), 0)
    variance = np.mean((rows - groups.T @ own.means) ** 2)
    expected = oracles.posteriors(rows, [(1 / 3, mean, variance) for mean in own.means])
    shares, likelihoods = own.rounded().posteriors(rows)
    assert_allclose(shares.T, expected[0], atol=1e-12)
    assert_allclose(likelihoods, expected[1])


def test_moments_are_weighted():
    rows, weights = cloud(4)
    found = moments_of(rows + 1e4, weights)
    assert_allclose(found.mean, np.average(rows, 0, weights) + 1e4)
    assert_allclose(found.covariance, np.cov(rows.T, fweights=weights, ddof=0))
