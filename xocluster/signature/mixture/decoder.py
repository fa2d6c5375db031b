"""From features back to profiles on standard levels (the paper's Appendix B)."""

from typing import NamedTuple

import numpy as np

from xocluster.signature.kernels.lie import exponentials, log_signatures
from xocluster.signature.mixture.gaussians import Moments
from xocluster.signature.mixture.scaling import (
    is_varying,
    principal_axes,
    with_fixed_signs,
)
from xocluster.signature.options import AXES, Options

RIDGE = 1e-3  # in standardised variance
N_MODES = 40  # of the regression's residuals, along which a profile may be bent
TERM_MISFIT = 0.01  # allowed in each term, as a share of its spread among profiles
# A mean or a random draw is no path's signature, and a close fit to one invents
# wiggles. The misfit allowed grows by this many times its distance from one.
SLACK = 10
MOST_STEPS = 30  # of Gauss–Newton
LEAST_GAIN = 1e-4  # the relative change in cost at which they stop


class Decoder(NamedTuple):
    """A linear guess at a profile from its features, and how that guess errs."""

    feature_mean: np.ndarray
    term_scale: np.ndarray  # the spread of each feature in the signature basis
    level_mean: np.ndarray
    slopes: np.ndarray  # on (feature, value)
    residual_modes: np.ndarray  # on (value, mode), each one standard deviation long


def learn_decoder(moments: Moments, options: Options) -> Decoder:
    """Ridge regression, from the moments that a `TrainingSet` holds."""
    n, n_values = len(options.terms()), len(options.terms("levels"))
    n_terms = len(options.terms("signature"))
    if options.basis == "levels":
        return Decoder(
            moments.mean, np.ones(n_terms), moments.mean, np.eye(n), np.zeros((n, 1))
        )
    varies = is_varying(moments.spread, moments.mean, options)
    spreads, n_levels = np.where(varies, moments.spread, 1), len(options.pressures)
    term_scale = spreads[-n_values - n_terms : -n_values]
    kept = np.r_[:n, len(moments.mean) - n_values : len(moments.mean)]
    mean, covariance = moments.mean[kept], moments.covariance[np.ix_(kept, kept)]
    scale, variances, axes = principal_axes(moments.of(slice(n)), options)
    weights = axes / scale[:, None]
    slopes = weights / (variances + RIDGE) @ (weights.T @ covariance[:n, n:])
    residual = covariance[n:, n:] - covariance[n:, :n] @ slopes
    # A variable that has no unit in `AXES` is measured by its spread.
    spreads = np.sqrt(np.diag(covariance)[n:].reshape(-1, n_levels).mean(axis=1))
    is_known = np.isin(options.quantities, list(AXES)) | (spreads == 0)
    unit = np.repeat(np.where(is_known, options.scaling[1][1:], 4 * spreads), n_levels)
    sizes, modes = np.linalg.eigh(residual / np.outer(unit, unit))
    modes = (modes * np.sqrt(sizes.clip(0)))[:, ::-1][:, :N_MODES] * unit[:, None]
    return Decoder(mean[:n], term_scale, mean[n:], slopes, with_fixed_signs(modes))


def first_guess(features: np.ndarray, decoder: Decoder, options: Options) -> np.ndarray:
    """The linear decoder's values on (profile, quantity, level)."""
    values = decoder.level_mean + (features - decoder.feature_mean) @ decoder.slopes
    return values.reshape(-1, len(options.quantities), len(options.pressures))


def fitted_profiles(
    features: np.ndarray, decoder: Decoder, options: Options
) -> np.ndarray:
    """Values on (profile, quantity, level) whose signatures come near `features`."""
    profiles = first_guess(features, decoder, options)
    if options.basis == "levels":
        return profiles
    origin, unit = options.scaling
    modes = decoder.residual_modes.reshape(*profiles.shape[1:], -1)
    # Pressure stays on its levels, so that it can never run backward.
    directions = np.concatenate([0 * modes[:1], modes]).transpose(1, 0, 2)
    averaging = _averaging(options)
    directions = np.tensordot(averaging, directions / unit[:, None], 1)
    targets = features
    if options.basis == "log":
        ends, logs = np.split(features, [len(options.quantities)], axis=1)
        targets = np.hstack([ends, exponentials(logs, options.letters, options.order)])
    slack = SLACK * _distance_from_paths(targets, decoder.term_scale, options)
    allowed = (TERM_MISFIT + slack[:, None]) * decoder.term_scale
    known = np.flatnonzero(~np.isnan(targets).any(axis=1))
    pressures = np.broadcast_to(options.pressures, (len(known), 1, len(averaging.T)))
    paths = averaging @ np.concatenate([pressures, profiles[known]], 1).swapaxes(1, 2)
    paths[:, 0, 0] = options.span[0]
    paths = (paths - origin) / unit
    moves = _refined(paths, directions, targets[known], allowed[known], options.order)
    profiles[known] += np.tensordot(moves, modes, (1, 2))
    return profiles


def _averaging(options: Options) -> np.ndarray:
    """The matrix that takes values on the levels to those of a path's points."""
    from xocluster.signature.kernels.paths import with_top_averaged

    n_levels = len(options.pressures)
    points = np.column_stack([options.pressures, np.eye(n_levels)])
    offsets = np.array([0, n_levels])
    return with_top_averaged(points, offsets, options.surface_base)[0][:, 1:]


def _distance_from_paths(
    targets: np.ndarray, scale: np.ndarray, options: Options
) -> np.ndarray:
    """How far each row breaks the shuffle identities, in spreads of its terms."""
    n_ends, algebra = len(options.quantities), (options.letters, options.order)
    terms = targets[:, n_ends:]
    nearest = exponentials(log_signatures(terms, *algebra), *algebra)
    return np.sqrt(np.mean(((terms - nearest) / scale[n_ends:]) ** 2, axis=1))


def _refined(
    paths: np.ndarray,
    directions: np.ndarray,
    targets: np.ndarray,
    tolerances: np.ndarray,
    order: int,
) -> np.ndarray:
    """Each path's move along each direction: Eq. 23's minimum, by Gauss–Newton."""
    from xocluster.signature.kernels.paths import degree_starts, jacobians, signatures

    n_points, width, n_directions = directions.shape
    starts, turns = degree_starts(width, order), np.diff(directions, axis=0)
    best, trial = np.zeros((2, len(paths), n_directions))
    least, going = np.full(len(paths), np.inf), np.arange(len(paths))
    for _ in range(MOST_STEPS):
        moved = paths[going] + np.tensordot(trial[going], directions, (1, 2))
        offsets = n_points * np.arange(len(going) + 1)
        terms = signatures(moved.reshape(-1, width), offsets, order)
        found = np.hstack([moved[:, -1, 1:], terms])
        misfit = (found - targets[going]) / tolerances[going]
        cost = np.sum(misfit**2, axis=1) + np.sum(trial[going] ** 2, axis=1)
        is_settled = abs(least[going] - cost) < LEAST_GAIN * (1 + cost)
        is_better = ~is_settled & (cost < least[going])
        better, worse = going[is_better], going[~is_settled & ~is_better]
        trial[worse] = (trial[worse] + best[worse]) / 2
        best[better], least[better] = trial[better], cost[is_better]
        slopes = jacobians(moved[is_better], turns, starts)
        of_ends = np.broadcast_to(
            directions[-1, 1:], (len(better), width - 1, n_directions)
        )
        jacobian = np.concatenate([of_ends, slopes], 1) / tolerances[better, :, None]
        curvature = jacobian.swapaxes(1, 2) @ jacobian + np.eye(n_directions)
        gradient = np.einsum("itd,it->id", jacobian, misfit[is_better]) + best[better]
        trial[better] -= np.linalg.solve(curvature, gradient[..., None])[..., 0]
        if not len(going := going[~is_settled]):
            break
    return best
