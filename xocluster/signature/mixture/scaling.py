"""From features to the coordinates that a mixture lives in."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from xocluster.errors import InputError
from xocluster.signature.mixture.gaussians import Moments
from xocluster.signature.options import AXES, Options

# A feature whose spread is below this share of its size is constant but for rounding.
CONSTANT = 1e-11
LEAST_SIZE = 1e-3  # that a feature counts as, if all the path's variables are scaled
# A direction whose variance is below this share of the greatest follows from others.
DEPENDENT = 1e-12
KEPT_VARIANCE = 0.999  # the share that the leading principal components hold

# A value's usual range is that of the platforms' medians, less the `LONE_PLATFORMS` at
# each end. But the share of the profiles beyond each end stays within `UNUSUAL`.
UNUSUAL = (0.01, 0.1)
LONE_PLATFORMS = 2
WILD_SPANS = 2.0  # of that range, beyond it; 6 to 12 standard deviations of a Gaussian
WILD_PLATFORM = 0.25  # With more of its profiles wild, the rest are not trusted either.


class Scaling(NamedTuple):
    """From features to the coordinates that the mixture lives in, and back."""

    mean: np.ndarray
    scale: np.ndarray
    projection: np.ndarray  # orthonormal columns

    def forward(self, features: np.ndarray) -> np.ndarray:
        return (features - self.mean) @ (self.projection / self.scale[:, None])

    def backward(self, coordinates: np.ndarray) -> np.ndarray:
        return coordinates @ self.projection.T * self.scale + self.mean


def is_wild(levels: np.ndarray, platforms: np.ndarray, options: Options) -> np.ndarray:
    """Which profiles lie far beyond the others, and so would set the scale for all.

    They are judged on `levels`, since the powers in a signature give even sound water
    long tails.
    """
    medians, ends = pd.DataFrame(levels).groupby(platforms).median().to_numpy(), []
    for sign in (-1, 1):
        far, near = np.quantile(sign * levels, 1 - np.array(UNUSUAL), axis=0)
        outermost = np.sort(sign * medians, axis=0)[-LONE_PLATFORMS - 1 :]
        ends.append(sign * outermost[0].clip(near, far))
    low, high = ends
    reach = (
        np.where(is_varying(high - low, high, options), high - low, np.inf) * WILD_SPANS
    )
    is_beyond = ((levels < low - reach) | (levels > high + reach)).any(axis=1)
    shares = pd.Series(is_beyond).groupby(platforms).transform("mean").to_numpy()
    return is_beyond | (shares > WILD_PLATFORM)


def is_varying(spread: np.ndarray, size: np.ndarray, options: Options) -> np.ndarray:
    """Which columns are not constant."""
    least_size = LEAST_SIZE if set(options.quantities) <= set(AXES) else 0.0
    return spread > CONSTANT * np.maximum(np.abs(size), least_size)


def scaling_of(moments: Moments, options: Options) -> Scaling:
    """The scaling of features that have these `moments`."""
    varies = is_varying(moments.spread, moments.mean, options)
    if not varies.any():
        raise InputError(
            "All the usable profiles are the same, so there are no regimes."
        )
    if not options.standardize:
        return Scaling(moments.mean, np.ones(len(varies)), np.eye(len(varies)))
    if options.basis == "levels":
        return _by_variable(moments, options)
    # Each order has thrice the terms of the last, and would otherwise drown it.
    orders = np.array([sum(map(str.isupper, term)) for term in options.terms()])
    n_terms = np.bincount(orders, varies)
    crowding = n_terms[orders].clip(1) / n_terms[n_terms > 0].mean()
    scale, variances, axes = principal_axes(moments, options, np.sqrt(crowding))
    n_kept = options.n_components or _n_leading(variances)
    return Scaling(moments.mean, scale, np.ascontiguousarray(axes[:, :n_kept]))


def _by_variable(moments: Moments, options: Options) -> Scaling:
    """As pyXpcm: each variable has its own components, whose mean variance is 1."""
    from scipy.linalg import block_diag

    n = len(options.pressures)
    blocks = (slice(first, first + n) for first in range(0, len(moments.mean), n))
    parts = [principal_axes(moments.of(block), options) for block in blocks]
    n_kept = options.n_components or max(_n_leading(part[1]) for part in parts)
    scales = [
        scale * np.sqrt(variances[:n_kept].mean() if len(variances) else 1)
        for scale, variances, _ in parts
    ]
    axes = block_diag(*(part[2][:, :n_kept] for part in parts))
    return Scaling(moments.mean, np.concatenate(scales), axes)


def principal_axes(
    moments: Moments, options: Options, stretch: np.ndarray | float = 1.0
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each column's scale; and the scaled variances and axes, greatest first.

    A scale is the column's spread, times its `stretch`. Constant columns are left
    out, and so are the directions that the shuffle identities leave no variance in.
    """
    kept = is_varying(moments.spread, moments.mean, options)
    scale = np.where(kept, moments.spread * stretch, 1.0)
    weights = kept / scale
    variances, axes = np.linalg.eigh(moments.covariance * np.outer(weights, weights))
    real = np.flatnonzero(variances > DEPENDENT * variances[-1])[::-1]
    return scale, variances[real], with_fixed_signs(axes[:, real] * kept[:, None])


def with_fixed_signs(axes: np.ndarray) -> np.ndarray:
    """Eigenvectors, whose signs are arbitrary, turned toward one fixed vector."""
    return axes * np.sign(np.cos(np.arange(len(axes))) @ axes)


def _n_leading(variances: np.ndarray) -> int:
    """How many of the `principal_axes` hold nearly all the variance."""
    return int(np.searchsorted(variances.cumsum(), KEPT_VARIANCE * variances.sum())) + 1
