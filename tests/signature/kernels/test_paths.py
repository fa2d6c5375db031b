import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from xocluster.signature.features import safe_for_esig
from xocluster.signature.kernels.lie import bracket_names, exponentials, log_signatures
from xocluster.signature.kernels.paths import (
    degree_starts,
    jacobians,
    signatures,
)

seeds = st.integers(0, 10**6)


def walk(seed, length=12, width=3):
    return (
        np.random.default_rng(seed).normal(0, length**-0.5, (length, width)).cumsum(0)
    )


def degrees(path, order):
    """The signature as a tensor for each degree, from 0."""
    terms = signatures(path, np.array([0, len(path)]), order)[0]
    parts = np.split(terms, degree_starts(path.shape[1], order)[1:-1])
    return [
        np.ones(()),
        *(p.reshape([path.shape[1]] * n) for n, p in enumerate(parts, 1)),
    ]


@pytest.mark.parametrize("order", range(1, 6))
@pytest.mark.parametrize("letters", ["12", "123", "1234"])
def test_signatures_and_logs_equal_esigs(order, letters):
    esig = pytest.importorskip("esig")
    paths = [walk(n, n, len(letters)) for n in (2, 7, 50, 99, 104)]
    offsets = np.cumsum([0, *map(len, paths)])
    ours = signatures(np.vstack(paths), offsets, order)
    logs = log_signatures(ours, letters, order)
    assert bracket_names(letters, order) == esig.logsigkeys(len(letters), order).split()
    for path, signature, log in zip(map(safe_for_esig, paths), ours, logs, strict=True):
        np.testing.assert_allclose(
            signature, esig.stream2sig(path, order)[1:], 0, 1e-10
        )
        np.testing.assert_allclose(log, esig.stream2logsig(path, order), 0, 1e-10)
    np.testing.assert_allclose(exponentials(logs, letters, order), ours, 0, 1e-10)


@given(seeds, st.integers(1, 10))
def test_chens_identity(seed, cut):
    path = walk(seed)
    whole, first, second = (degrees(p, 4) for p in (path, path[: cut + 1], path[cut:]))
    for n in range(5):
        joined = sum(np.multiply.outer(first[k], second[n - k]) for k in range(n + 1))
        np.testing.assert_allclose(whole[n], joined, atol=1e-12)


@given(seeds)
def test_the_shuffle_identity(seed):
    _, one, two, three = degrees(walk(seed), 3)
    np.testing.assert_allclose(np.outer(one, one), two + two.T, atol=1e-12)
    shuffles = three + np.einsum("jik->ijk", three) + np.einsum("jki->ijk", three)
    np.testing.assert_allclose(np.multiply.outer(one, two), shuffles, atol=1e-12)


@given(seeds)
def test_resampling_a_path_changes_nothing(seed):
    path = walk(seed)
    along = np.sort(
        np.r_[np.arange(12), np.random.default_rng(seed).uniform(0, 11, 30)]
    )
    finer = np.column_stack([np.interp(along, np.arange(12), axis) for axis in path.T])
    np.testing.assert_allclose(degrees(finer, 4)[4], degrees(path, 4)[4], atol=1e-12)


def test_a_batch_equals_its_paths_alone():
    paths = [walk(n, 2 + n % 17) for n in range(150)]
    batch = signatures(np.vstack(paths), np.cumsum([0, *map(len, paths)]), 2)
    np.testing.assert_array_equal(
        batch[:, 3:], [degrees(p, 2)[2].ravel() for p in paths]
    )


@given(seeds, st.integers(1, 4))
def test_the_jacobian_matches_finite_differences(seed, order):
    path, direction = walk(seed), walk(seed + 1)
    turns = np.diff(direction, axis=0)[:, :, None]
    (slopes,) = jacobians(path[None], turns, degree_starts(3, order))
    ahead, behind = (
        signatures(path + step * direction, np.array([0, 12]), order)[0]
        for step in (1e-5, -1e-5)
    )
    np.testing.assert_allclose(slopes[:, 0], (ahead - behind) / 2e-5, atol=1e-6)
