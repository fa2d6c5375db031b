"""The profiles that a mixture is fitted to: read once, scaled, and held in chunks."""

import uuid
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import dask
import numpy as np
import pandas as pd

from xocluster.errors import InputError
from xocluster.geometry import Columns
from xocluster.parallel import on_cluster, run_tasks
from xocluster.signature.features import (
    EXTENT,
    HEAD,
    STATUS,
    STATUSES,
    likely_range,
    map_rows,
    range_advice,
    report_rejected,
    require_room,
    with_range,
)
from xocluster.signature.mixture.gaussians import Moments, moments_of, pooled
from xocluster.signature.options import Options

LEAST_PER_CLUSTER = 5
SAMPLE_SIZE = 10_000
ROWS_PER_CHUNK = 20_000
# A term whose spread is below this share of its size is constant but for rounding.
CONSTANT = 1e-11
# Likewise a direction whose variance is below this share of the greatest.
DEPENDENT = 1e-12
KEPT_VARIANCE = 0.999  # by the leading principal components


class Scaling(NamedTuple):
    """From features to the coordinates that the mixture lives in."""

    mean: np.ndarray
    scale: np.ndarray
    projection: np.ndarray  # orthonormal columns

    def forward(self, features: np.ndarray) -> np.ndarray:
        return (features - self.mean) @ (self.projection / self.scale[:, None])

    def backward(self, coordinates: np.ndarray) -> np.ndarray:
        return coordinates @ self.projection.T * self.scale + self.mean


class _Digest(NamedTuple):
    """What the client learns of one block of profiles."""

    heads: np.ndarray
    decoding: Moments  # of the usable profiles' features, in each of `bases_read`


@dataclass(frozen=True)
class TrainingSet:
    """The usable profiles, in the mixture's coordinates."""

    chunks: list[Any]  # dask's handles to arrays of rows
    keys: np.ndarray  # a hash of each row, which orders them whatever their layout
    positions: np.ndarray  # each row's flat index among all the profiles
    lengths: list[int]  # of the chunks
    scaling: Scaling

    def sample(self, seed: int) -> tuple[np.ndarray, np.ndarray]:
        """A bounded sample of the rows, without repeats; and their `positions`."""
        mixed = pd.util.hash_array(self.keys + np.uint64(seed))
        chosen = np.sort(np.unique(mixed, return_index=True)[1][:SAMPLE_SIZE])
        starts = np.cumsum([0, *self.lengths])[:-1]
        parts = np.split(chosen, np.searchsorted(chosen, starts[1:]))
        jobs = zip(self.chunks, parts, starts, strict=True)
        rows = np.vstack(run_tasks(np.take, ((c, p - s, 0) for c, p, s in jobs)))
        order = np.argsort(mixed[chosen], kind="stable")
        return rows[order], self.positions[chosen[order]]


@dataclass(frozen=True)
class Features:
    """The usable profiles' features, as dask holds them once they are read."""

    options: Options  # with the range settled
    blocks: list[Any]
    positions: np.ndarray
    decoding: Moments

    def training_set(self, order: int) -> TrainingSet:
        """Scaled for a mixture. A lower `order` takes the first of the features."""
        n = len(replace(self.options, order=order).terms())
        n_rows, mean, covariance = self.decoding
        scaling = _scaling(Moments(n_rows, mean[:n], covariance[:n, :n]), self.options)
        scale = dask.delayed(_scaled, pure=False)
        scaled = dask.persist(*(scale(block, scaling) for block in self.blocks))
        keys = dask.compute(*(each[1] for each in scaled))
        return TrainingSet(
            list(dask.persist(*(each[0] for each in scaled))),
            np.concatenate(keys),
            self.positions,
            [len(each) for each in keys],
            scaling,
        )


def read_features(columns: Columns, options: Options, n_clusters: int) -> Features:
    """Read the profiles; enough for `n_clusters` must be usable."""
    if not on_cluster():
        require_room(columns, options, "fit on a dask cluster, which spills to disk")
    columns.hold()
    used = options
    if options.pressure_range is None:
        used = replace(options, pressure_range=likely_range(columns, options))
    found, heads = _read(columns, used)
    # A guess from some of many blocks spares a pass, but must not decide the result.
    if options.pressure_range is None and with_range(used, heads[:, EXTENT]) != used:
        del found
        found, heads = _read(columns, used := with_range(used, heads[:, EXTENT]))
    report_rejected(columns, used, heads)
    _require_usable(heads, LEAST_PER_CLUSTER * n_clusters, used)
    return found


def _read(columns: Columns, options: Options) -> tuple[Features, np.ndarray]:
    rows = map_rows(columns, options, bases_read(options))
    if rows.chunks is None:
        rows = rows.chunk({rows.dims[0]: ROWS_PER_CHUNK}, name=uuid.uuid4().hex)
    index = np.arange(rows.size // rows.shape[-1]).reshape(rows.shape[:-1])
    order = _in_block_order(index, rows.data.chunks[:-1])
    read = dask.persist(
        *(
            dask.delayed(_digest, pure=False)(block, options)
            for block in rows.data.to_delayed().ravel()
        )
    )
    digests = dask.compute(*(each[1] for each in read))
    heads = np.concatenate([digest.heads for digest in digests])
    decoding = pooled([digest.decoding for digest in digests])
    blocks = [each[0] for each in read]
    return Features(options, blocks, order[heads[:, STATUS] == 0], decoding), heads


def bases_read(options: Options) -> list[str]:
    """The model's own basis, and those that its decoder needs."""
    order = ["log", "signature", "levels"]
    return order[order.index(options.basis) :]


def _in_block_order(index: np.ndarray, chunks: tuple) -> np.ndarray:
    blocks = [index]
    for axis, sizes in enumerate(chunks):
        cuts = np.cumsum(sizes)[:-1]
        blocks = [part for block in blocks for part in np.split(block, cuts, axis)]
    return np.concatenate([block.ravel() for block in blocks])


def _digest(block: np.ndarray, options: Options) -> tuple[np.ndarray, _Digest]:
    rows = block.reshape(-1, block.shape[-1])
    usable = rows[rows[:, STATUS] == 0, HEAD:]
    features = usable[:, : len(options.terms())].copy()
    return features, _Digest(rows[:, :HEAD].copy(), moments_of(usable))


def _scaled(features: np.ndarray, scaling: Scaling) -> tuple[np.ndarray, np.ndarray]:
    """The rows in the mixture's coordinates, and a hash of each."""
    features = features[:, : len(scaling.mean)]
    # Standardised and rounded, so that a change of units leaves the keys alone.
    standard = (features[:, :12] - scaling.mean[:12]) / scaling.scale[:12]
    rounded = np.rint(standard * 2**16).astype(np.int64).view(np.uint64)
    keys = np.zeros(len(features), dtype=np.uint64)
    for column in rounded.T:
        keys = pd.util.hash_array(keys + column)
    return scaling.forward(features), keys


def varying(moments: Moments, options: Options) -> np.ndarray:
    """Which columns are not constant."""
    return moments.spread > CONSTANT * np.maximum(
        np.abs(moments.mean), options.least_size
    )


def principal_axes(
    moments: Moments, options: Options
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each column's scale; and the standardised variances and axes, greatest first.

    Constant columns are left out, and so are the directions that the shuffle
    identities leave no variance in.
    """
    kept = varying(moments, options)
    scale = np.where(kept, moments.spread, 1.0)
    weights = kept / scale
    variances, axes = np.linalg.eigh(moments.covariance * np.outer(weights, weights))
    real = np.flatnonzero(variances > DEPENDENT * variances[-1])[::-1]
    axes = axes[:, real] * kept[:, None]
    return scale, variances[real], axes * np.sign(np.cos(np.arange(len(axes))) @ axes)


def leading_axes(moments: Moments, options: Options) -> tuple[np.ndarray, np.ndarray]:
    """Each column's scale, and the `principal_axes` with nearly all the variance."""
    scale, variances, axes = principal_axes(moments, options)
    shares = np.cumsum(variances) / variances.sum()
    return scale, axes[:, : np.searchsorted(shares, KEPT_VARIANCE) + 1]


def _scaling(moments: Moments, options: Options) -> Scaling:
    scale, variances, axes = principal_axes(moments, options)
    if not len(variances):
        raise InputError(
            "All the usable profiles are the same, so there are no regimes."
        )
    if not options.standardize:
        return Scaling(moments.mean, np.ones_like(scale), np.eye(len(scale)))
    if options.basis == "levels":
        axes = leading_axes(moments, options)[1]
    return Scaling(moments.mean, scale, np.ascontiguousarray(axes))


def _require_usable(heads: np.ndarray, least: int, options: Options) -> None:
    counts = np.bincount(heads[:, STATUS].astype(int), minlength=len(STATUSES))
    if counts[0] < least:
        named = zip(STATUSES[1:], counts[1:], strict=True)
        reasons = ", ".join(f"{n} {name}" for name, n in named if n) or "none"
        raise InputError(
            f"Only {counts[0]} profiles are usable, and the mixture needs {least}. "
            f"Rejected for pressure_range={options.pressure_range}: {reasons}. Narrow "
            "the range, raise max_start or max_gap, or lower n_clusters"
            + (f"; {advice}." if (advice := range_advice(options, heads)) else ".")
        )
