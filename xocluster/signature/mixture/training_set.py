"""The profiles that a mixture is fitted to: read once, scaled, and held in chunks."""

import uuid
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import dask
import numpy as np
import pandas as pd

from xocluster.errors import InputError
from xocluster.geometry import Columns
from xocluster.parallel import is_lazy, on_cluster, run_tasks, spread_sample
from xocluster.signature import features
from xocluster.signature.features import EXTENT, HEAD, VERDICT, VERDICTS, with_range
from xocluster.signature.mixture.gaussians import Moments, moments_of, pooled
from xocluster.signature.options import AXES, Basis, Options

LEAST_PER_CLUSTER = 5  # profiles
SAMPLE_SIZE = 10_000  # profiles, on which the starts are tried
ROWS_PER_CHUNK = 20_000
PROFILES_PROBED = 20_000  # for a first guess at the range, if the input is lazy
HASHED_FEATURES = 12  # the first ones, which make a row's key
# A feature whose spread is below this share of its size is constant but for rounding.
CONSTANT = 1e-11
LEAST_SIZE = 1e-3  # that a feature counts as, if all the path's variables are scaled
# A direction whose variance is below this share of the greatest follows from others.
DEPENDENT = 1e-12
KEPT_VARIANCE = 0.999  # the share that the leading principal components hold


class Scaling(NamedTuple):
    """From features to the coordinates that the mixture lives in, and back."""

    mean: np.ndarray
    scale: np.ndarray
    projection: np.ndarray  # orthonormal columns

    def forward(self, features: np.ndarray) -> np.ndarray:
        return (features - self.mean) @ (self.projection / self.scale[:, None])

    def backward(self, coordinates: np.ndarray) -> np.ndarray:
        return coordinates @ self.projection.T * self.scale + self.mean


@dataclass(frozen=True)
class TrainingSet:
    """The usable profiles, in the mixture's coordinates."""

    chunks: list[Any]  # dask's handles to arrays of rows
    keys: np.ndarray  # a hash of each row, which orders them whatever their layout
    positions: np.ndarray  # each row's flat index among all the profiles
    lengths: list[int]  # of the chunks
    scaling: Scaling

    def sample(self, seed: int) -> tuple[np.ndarray, np.ndarray]:
        """A shuffled sample of the rows, without repeats, and their `positions`."""
        mixed = pd.util.hash_array(self.keys + np.uint64(seed))
        chosen = np.sort(np.unique(mixed, return_index=True)[1][:SAMPLE_SIZE])
        starts = np.cumsum([0, *self.lengths])[:-1]
        parts = np.split(chosen, np.searchsorted(chosen, starts[1:]))
        jobs = zip(self.chunks, parts, starts, strict=True)
        rows = np.vstack(run_tasks(np.take, ((c, p - s, 0) for c, p, s in jobs)))
        order = np.argsort(mixed[chosen], kind="stable")
        return rows[order], self.positions[chosen[order]]


@dataclass(frozen=True)
class UsableFeatures:
    """The usable profiles' features, as dask holds them once they are read."""

    options: Options  # with the range resolved
    blocks: list[Any]
    positions: np.ndarray
    moments: Moments  # of the features in the model's basis, and those after it

    def training_set(self, order: int) -> TrainingSet:
        """The features scaled for a mixture. A lower `order` takes the first ones."""
        n_terms = len(replace(self.options, order=order).terms())
        scaling = _scaling(self.moments.of_first(n_terms), self.options)
        scale = dask.delayed(_scaled_with_keys, pure=False)
        scaled = dask.persist(*(scale(block, scaling) for block in self.blocks))
        keys = dask.compute(*(pair[1] for pair in scaled))
        chunks = list(dask.persist(*(pair[0] for pair in scaled)))
        lengths = list(map(len, keys))
        return TrainingSet(chunks, np.hstack(keys), self.positions, lengths, scaling)


def read_features(columns: Columns, options: Options, count: int) -> UsableFeatures:
    """Read the profiles, of which enough for `count` regimes must be usable."""
    if not on_cluster():
        way_out = "fit on a dask cluster, which spills to disk"
        features.require_room(columns, options, way_out)
    columns.hold()
    if is_guessed := options.pressure_range is None:
        extents = features.extents_of(columns, options)
        n_values = 2 * PROFILES_PROBED
        probed = spread_sample(extents, n_values) if is_lazy(extents) else extents.data
        options = with_range(options, probed)
    usable, heads = _read(columns, options)
    # A guess from some of the blocks spares a pass, but must not decide the result.
    if is_guessed and (corrected := with_range(options, heads[:, EXTENT])) != options:
        del usable
        usable, heads = _read(columns, corrected)
    features.report_rejected(columns, usable.options, heads)
    _require_usable(heads, LEAST_PER_CLUSTER * count, usable.options)
    return usable


def _read(columns: Columns, options: Options) -> tuple[UsableFeatures, np.ndarray]:
    """The usable features, and the heads of all the rows."""
    from dask.array.core import slices_from_chunks

    # The decoder is learnt from the bases that follow the model's in this list.
    bases: list[Basis] = ["log", "signature", "levels"]
    rows = features.map_rows(columns, options, bases[bases.index(options.basis) :])
    if rows.chunks is None:
        rows = rows.chunk({rows.dims[0]: ROWS_PER_CHUNK}, name=uuid.uuid4().hex)
    split = dask.delayed(_split_block, pure=False)
    blocks = dask.persist(*(split(b, options) for b in rows.data.to_delayed().ravel()))
    heads, moments = zip(*dask.compute(*(block[1:] for block in blocks)), strict=True)
    all_heads = np.concatenate(heads)
    index = np.arange(len(all_heads)).reshape(rows.shape[:-1])
    places = slices_from_chunks(rows.data.chunks[:-1])
    positions = np.concatenate([index[place].ravel() for place in places])
    positions = positions[all_heads[:, VERDICT] == 0]
    held = [block[0] for block in blocks]
    return UsableFeatures(options, held, positions, pooled(moments)), all_heads


def _split_block(
    block: np.ndarray, options: Options
) -> tuple[np.ndarray, np.ndarray, Moments]:
    """The features, which stay with dask; and the heads and moments, which return."""
    rows = block.reshape(-1, block.shape[-1])
    usable = rows[rows[:, VERDICT] == 0, HEAD:]
    in_basis = usable[:, : len(options.terms())]
    return in_basis.copy(), rows[:, :HEAD].copy(), moments_of(usable)


def _require_usable(heads: np.ndarray, least: int, options: Options) -> None:
    n_usable, *rejected = features.count_verdicts(heads)
    if n_usable < least:
        named = zip(VERDICTS[1:], rejected, strict=True)
        reasons = ", ".join(f"{n} {name}" for name, n in named if n) or "none"
        advice = features.range_advice(options, heads)
        raise InputError(
            f"Only {n_usable} profiles are usable, and the mixture needs {least}. "
            f"Rejected for pressure_range={options.pressure_range}: {reasons}. Narrow "
            "the range, raise max_start or max_gap, or lower n_clusters"
            + (f"; {advice}." if advice else ".")
        )


def _scaling(moments: Moments, options: Options) -> Scaling:
    scale, variances, axes = principal_axes(moments, options)
    if not len(variances):
        raise InputError(
            "All the usable profiles are the same, so there are no regimes."
        )
    if not options.standardize:
        return Scaling(moments.mean, np.ones_like(scale), np.eye(len(scale)))
    if options.basis == "levels":
        axes = leading(variances, axes)
    return Scaling(moments.mean, scale, np.ascontiguousarray(axes))


def _scaled_with_keys(rows: np.ndarray, scaling: Scaling) -> tuple[np.ndarray, ...]:
    """The rows in the mixture's coordinates, and a hash of each."""
    rows = rows[:, : len(scaling.mean)]
    # They are standardised and rounded, so that a change of units keeps the keys.
    first = slice(HASHED_FEATURES)
    standard = (rows[:, first] - scaling.mean[first]) / scaling.scale[first]
    rounded = np.rint(standard * 2**16).astype(np.int64).view(np.uint64)
    keys = np.zeros(len(rows), dtype=np.uint64)
    for column in rounded.T:
        keys = pd.util.hash_array(keys + column)
    return scaling.forward(rows), keys


def is_varying(moments: Moments, options: Options) -> np.ndarray:
    """Which columns are not constant."""
    least_size = LEAST_SIZE if set(options.quantities) <= set(AXES) else 0.0
    return moments.spread > CONSTANT * np.maximum(np.abs(moments.mean), least_size)


def principal_axes(
    moments: Moments, options: Options
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each column's scale; and the standardised variances and axes, greatest first.

    Constant columns are left out, and so are the directions that the shuffle
    identities leave no variance in.
    """
    kept = is_varying(moments, options)
    scale = np.where(kept, moments.spread, 1.0)
    weights = kept / scale
    variances, axes = np.linalg.eigh(moments.covariance * np.outer(weights, weights))
    real = np.flatnonzero(variances > DEPENDENT * variances[-1])[::-1]
    return scale, variances[real], with_fixed_signs(axes[:, real] * kept[:, None])


def with_fixed_signs(axes: np.ndarray) -> np.ndarray:
    """Eigenvectors, whose signs are arbitrary, turned toward one fixed vector."""
    return axes * np.sign(np.cos(np.arange(len(axes))) @ axes)


def leading(variances: np.ndarray, axes: np.ndarray) -> np.ndarray:
    """Those of the `principal_axes` that hold nearly all the variance."""
    shares = np.cumsum(variances) / variances.sum()
    return axes[:, : np.searchsorted(shares, KEPT_VARIANCE) + 1]
