"""Maps of a structure's extent."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from xocluster.otse.field import Field, Lattice
from xocluster.otse.summary import Bodies
from xocluster.parallel import Output
from xocluster.results import described, on_samples

MEASURE = "_measure"
EXTENT = {
    "top": ("depth of the top", "m"),
    "bottom": ("depth of the bottom", "m"),
    "thickness": ("thickness", "m"),
    "core_depth": ("depth of the strongest gradient", "m"),
}


def column_maps(
    field: Field,
    work: Callable[..., np.ndarray],
    variables: Sequence[xr.Variable],
    measures: Mapping[str, tuple[str, str]],
    title: str,
    attrs: Mapping[str, Any],
) -> xr.Dataset:
    """The `measures` that `work` gives on sorted (measure, row, column)."""
    field.require_levels()
    sizes = {
        MEASURE: len(measures),
        **{dim: field.sizes[dim] for dim in field.dims[1:]},
    }
    maps = field.map(partial(_restored, work), variables, Output(sizes))
    found = {}
    for place, (name, about) in enumerate(measures.items()):
        own = field.on_columns(maps.isel({MEASURE: place}))
        found[name] = described(own.dims, own.data, *about)
    return on_samples(field.ds, found, title, attrs, field.coords(own.dims))


def _restored(
    work: Callable[..., np.ndarray], lattice: Lattice, *arrays: np.ndarray
) -> np.ndarray:
    return lattice.restored_maps(work(lattice, *arrays))


def surfaces(bodies: Bodies, cluster: int, layer: int | None = None) -> xr.Dataset:
    """Maps of one layer of one structure; by default, each column's strongest."""
    field, work = bodies.field, partial(_surfaces, cluster, layer)
    attrs = bodies.given.provenance(cluster=cluster, layer=layer)
    measures = EXTENT | {
        "core_strength": ("size of the strongest gradient", field.kind.gradient_units),
        "n_layers": ("separate layers in the column", "1"),
    }
    variables = [field.values, bodies.labels]
    maps = column_maps(
        field, work, variables, measures, "Surfaces of a structure", attrs
    )
    return maps.assign(n_layers=maps.n_layers.astype(np.int32))


def _surfaces(
    cluster: int,
    layer: int | None,
    lattice: Lattice,
    values: np.ndarray,
    labels: np.ndarray,
) -> np.ndarray:
    from xocluster.otse.kernels.layers import layer_maps

    inside, depth = lattice.sorted(labels == cluster), lattice.sorted(lattice.depth)
    return layer_maps(
        inside, lattice.gradient(values), depth, layer is None, layer or 0
    )
