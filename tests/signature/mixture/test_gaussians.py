import numpy as np
import pytest
from sklearn.mixture import GaussianMixture

from xocluster.signature.mixture.gaussians import (
    Mixture,
    expectation,
    maximisation,
    moments_of,
    pooled,
    posteriors,
    total,
)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("width", [1, 6, 13])
def test_em_in_chunks_matches_scikit_learn_from_the_same_start(width):
    random = np.random.default_rng(width)
    rows = random.normal(size=(1500, width)) + 2 * random.integers(3, size=(1500, 1))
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
    ).fit(rows)
    for _ in range(12):
        parts = [expectation(chunk, mixture) for chunk in np.split(rows, [0, 1, 700])]
        mixture = maximisation(total(parts), mixture, 0.01)
    for ours, theirs in zip(
        mixture, (peer.weights_, peer.means_, peer.covariances_), strict=True
    ):
        np.testing.assert_allclose(ours, theirs, atol=1e-9)
    shares, likelihoods = posteriors(rows, mixture)
    np.testing.assert_allclose(shares, peer.predict_proba(rows), atol=1e-9)
    np.testing.assert_allclose(likelihoods, peer.score_samples(rows), atol=1e-8)


def test_pooled_moments_are_those_of_all_the_rows():
    rows = np.random.default_rng(0).normal(1e4, 1, (300, 4))
    whole = pooled([moments_of(part) for part in np.split(rows, [0, 1, 120])])
    np.testing.assert_allclose(whole.mean, rows.mean(axis=0))
    np.testing.assert_allclose(whole.covariance, np.cov(rows.T, ddof=0), atol=1e-10)
