"""Fitted models as Datasets of plain arrays, and the checks on taking one back."""

import zlib
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import xarray as xr

from xocluster.errors import InputError
from xocluster.results.tables import as_dataset

FORMATS = {"signature": 4, "watermass": 2}  # that each kind of model is saved in
# For each array that a kind of model holds: its dimensions and its description.
Schema = Mapping[str, tuple[tuple[str, ...], str]]


def make_model(
    kind: str,
    schema: Schema,
    arrays: Mapping[str, np.ndarray],
    coords: Mapping[Hashable, Any],
    attrs: Mapping[str, Any],
) -> xr.Dataset:
    """A model that says what it is, with a checksum of its arrays and options."""
    variables = {
        name: xr.Variable(dims, arrays[name], {"long_name": long_name})
        for name, (dims, long_name) in schema.items()
    }
    stamp = {
        "xocluster_model": kind,
        "xocluster_format": FORMATS[kind],
        "xocluster_checksum": _checksum(schema, arrays, attrs["xocluster_parameters"]),
    }
    return as_dataset(variables, coords, f"xocluster {kind} model", {**attrs, **stamp})


def model_arrays(model: Any, kind: str, *schemas: Schema) -> dict[str, np.ndarray]:
    """The arrays of a fresh or reloaded model, if it is whole and of this `kind`.

    `schemas` holds one for each format, from format 1 on.
    """
    if not isinstance(model, xr.Dataset) or model.attrs.get("xocluster_model") != kind:
        raise InputError(
            f"This is no {kind} model. Pass the Dataset that {kind}.fit() returned, or "
            "that xarray.open_dataset reads from its file, with its attrs."
        )
    version = model.attrs.get("xocluster_format", "unknown")
    known = (s for n, s in enumerate(schemas, 1) if np.array_equal(version, n))
    if (schema := next(known, None)) is None:
        raise InputError(
            f"The model has format {version}, from xocluster "
            f"{model.attrs.get('xocluster_version')}; this release reads up to format "
            f"{FORMATS[kind]}. Upgrade xocluster."
        )
    arrays = {}
    for name, (dims, _) in schema.items():
        variable = model.variables.get(name)
        if variable is None or set(variable.dims) != set(dims):
            raise damaged(f"it lacks {name!r} on {dims}")
        if variable.dtype.kind not in "fiu":
            raise damaged(f"{name!r} holds no numbers")
        arrays[name] = np.ascontiguousarray(variable.transpose(*dims).values)
    checksum = _checksum(schema, arrays, str(model.attrs.get("xocluster_parameters")))
    if checksum != model.attrs.get("xocluster_checksum"):
        raise damaged("its values or options are not those that were fitted")
    return arrays


def damaged(cause: str) -> InputError:
    """The error for a model that cannot be trusted."""
    return InputError(
        f"The model is damaged: {cause}. Use an intact copy, saved whole and without "
        "packing, or fit it again."
    )


def _checksum(schema: Schema, arrays: Mapping[str, np.ndarray], options: str) -> str:
    """Of the values as doubles, since file formats change the types of integers."""
    total = zlib.crc32(options.encode())
    for name in sorted(schema):
        values = arrays[name].ravel()
        for first in range(0, len(values), 1 << 16):
            total = zlib.crc32(
                values[first : first + (1 << 16)].astype("<f8").data, total
            )
    return f"crc32:{total:08x}"
