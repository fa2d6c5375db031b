"""The profiles that a mixture is fitted to: read once, sampled, weighed and scaled."""

import uuid
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import dask
import numpy as np
import xarray as xr

from xocluster.cf import Names
from xocluster.errors import InputError, warn
from xocluster.geometry import Columns
from xocluster.parallel import is_lazy, on_cluster, run_tasks, spread_sample
from xocluster.signature import features
from xocluster.signature.features import EXTENT, HEAD, VERDICT, VERDICTS, with_range
from xocluster.signature.mixture.coverage import Coverage, places_of, platforms_of
from xocluster.signature.mixture.gaussians import Moments, moments_of
from xocluster.signature.mixture.scaling import Scaling, is_wild, scaling_of
from xocluster.signature.options import Basis, Options

LEAST_PER_CLUSTER = 5  # profiles
# More would sharpen no regime, since it is the floats that are few.
SAMPLE_SIZE = 30_000  # profiles
NOTABLE_WILD = 0.05  # the share of the profiles that may be left out without a warning
ROWS_PER_CHUNK = 20_000
PROFILES_PROBED = 20_000  # for a first guess at the range, if the input is lazy


@dataclass(frozen=True)
class TrainingSet:
    """A shuffled sample of the usable profiles, without repeats or wild ones."""

    options: Options
    values: np.ndarray  # the features in the model's basis, and those after it
    weights: np.ndarray
    coverage: Coverage
    moments: Moments  # of the `values`

    def at_order(self, order: int) -> Self:
        """For a lower order, whose features are the first ones."""
        return replace(self, options=replace(self.options, order=order))

    @cached_property
    def scaling(self) -> Scaling:
        """From the features in the model's basis to the mixture's coordinates."""
        own = self.moments.of(slice(len(self.options.terms())))
        return scaling_of(own, self.options)

    @cached_property
    def rows(self) -> np.ndarray:
        """The profiles in the mixture's coordinates."""
        return self.scaling.forward(self.values[:, : len(self.scaling.mean)])


@dataclass(frozen=True)
class UsableFeatures:
    """The usable profiles' features, as dask holds them once they are read."""

    columns: Columns
    options: Options  # with the range resolved
    blocks: list[Any]  # of the features in the model's basis
    others: list[Any]  # of those in the bases after it
    starts: np.ndarray  # the number of each block's first row
    positions: np.ndarray  # each row's flat index among all the profiles
    keys: np.ndarray  # which order the rows whatever their layout and units

    def training_set(self, names: Names | None) -> TrainingSet:
        """What a mixture is fitted to."""
        columns, options = self.columns, self.options
        values, positions = self._sample()
        platforms = platforms_of(columns, names)[0][positions]
        kept = ~is_wild(values[:, -len(options.terms("levels")) :], platforms, options)
        if np.mean(~kept) > NOTABLE_WILD:
            warn(
                f"{np.sum(~kept):,} of {len(kept):,} profiles are so unlike the others "
                "that the fit left them out. Look at those labelled -1: drop them if "
                "they are broken, or fit them alone if they are another sea."
            )
        values = values[kept]
        coverage = Coverage(columns, positions[kept], names, options.by_area)
        weights = coverage.weights(np.ones(len(values), dtype=bool))
        moments = moments_of(values, weights)
        return TrainingSet(options, values, weights, coverage, moments)

    def _sample(self) -> tuple[np.ndarray, np.ndarray]:
        """The features in all the bases, and the `positions`, of a shuffled sample."""
        latitude, longitude = places_of(self.columns)[:, self.positions]
        order = np.lexsort([longitude % 360, latitude, *self.keys.T])
        is_new = np.r_[True, np.diff(self.keys[order], axis=0).any(axis=1)]
        distinct = order[is_new]
        n = min(len(distinct), SAMPLE_SIZE)
        evenly = distinct[np.arange(n) * len(distinct) // n]
        chosen = np.random.default_rng(self.options.seed).permutation(evenly)
        rising = np.sort(chosen)
        parts = np.split(rising, np.searchsorted(rising, self.starts[1:]))
        jobs = zip(self.blocks, self.others, parts, self.starts, strict=True)
        values = np.vstack(run_tasks(_rows_at, jobs))
        return values[np.searchsorted(rising, chosen)], self.positions[chosen]


def _rows_at(
    block: np.ndarray, others: np.ndarray, numbers: np.ndarray, start: int
) -> np.ndarray:
    return np.hstack([block[numbers - start], others[numbers - start]])


def read_features(
    ds: xr.Dataset, options: Options, names: Names | None, count: int = 0
) -> UsableFeatures:
    """Read the profiles. Enough must be usable for the fewest regimes, or `count`."""
    columns, options = features.find_columns(ds, options, names)
    if not on_cluster():
        way_out = "fit on a dask cluster, which spills to disk"
        features.require_room(columns, options, way_out)
    columns.hold()
    if is_guessed := options.pressure_range is None:
        extents = features.extents_of(columns, options)
        n_values = 3 * PROFILES_PROBED
        probed = spread_sample(extents, n_values) if is_lazy(extents) else extents.data
        options = with_range(options, probed)
    usable, heads = _read(columns, options)
    # A guess from some of the blocks spares a pass, but must not decide the result.
    if is_guessed and (corrected := with_range(options, heads[:, EXTENT])) != options:
        del usable
        usable, heads = _read(columns, corrected)
    features.report_rejected(columns, usable.options, heads)
    _require_usable(
        heads, LEAST_PER_CLUSTER * (count or options.counts[0]), usable.options
    )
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
    heads, keys = zip(*dask.compute(*(block[2:] for block in blocks)), strict=True)
    all_heads = np.concatenate(heads)
    index = np.arange(len(all_heads)).reshape(rows.shape[:-1])
    places = slices_from_chunks(rows.data.chunks[:-1])
    positions = np.concatenate([index[place].ravel() for place in places])
    usable = UsableFeatures(
        columns,
        options,
        blocks=[block[0] for block in blocks],
        others=[block[1] for block in blocks],
        starts=np.cumsum([0, *map(len, keys[:-1])]),
        positions=positions[all_heads[:, VERDICT] == 0],
        keys=np.concatenate(keys),
    )
    return usable, all_heads


def _split_block(block: np.ndarray, options: Options) -> tuple[np.ndarray, ...]:
    """Two sets of features, which stay with dask; and heads and keys, which return."""
    rows = block.reshape(-1, block.shape[-1])
    usable = rows[rows[:, VERDICT] == 0, HEAD:]
    own, others = np.split(usable, [len(options.terms())], axis=1)
    shape = len(options.quantities), len(options.pressures)
    levels = usable[:, -shape[0] * shape[1] :].reshape(-1, *shape)
    # A key for each variable, which no two profiles share by chance.
    keys = (levels * (2 + np.cos(np.arange(shape[1])))).sum(axis=-1)
    return own.copy(), others.astype(np.float32), rows[:, :HEAD].copy(), keys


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
