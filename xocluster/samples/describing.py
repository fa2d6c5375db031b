"""The metadata that every sample carries, and the limit on its size."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr

from xocluster.cf import QUANTITIES
from xocluster.parallel import require_memory
from xocluster.results import as_dataset
from xocluster.version import __version__


def measured(
    dims: str | tuple[str, ...], values: np.ndarray, quantity: str
) -> xr.Variable:
    """A quantity in its standard units, with its CF attributes."""
    return xr.Variable(dims, values, QUANTITIES[quantity].attrs)


def synthetic(
    variables: Mapping[str, Any], coords: Mapping[str, Any], title: str, call: str
) -> xr.Dataset:
    """A CF Dataset that says that it is synthetic."""
    attrs = {
        "source": "synthetic; not observations",
        "history": f"xocluster {__version__}: samples.{call}",
    }
    return as_dataset(variables, coords, f"Synthetic {title}", attrs)


def require_sample_size(n_values: float, way_out: str) -> None:
    """Refuse a sample that could not be made in memory, working arrays included."""
    require_memory(32 * n_values, "The sample", way_out)
