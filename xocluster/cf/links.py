"""The variables that a variable's attributes name, as cf-xarray reads them.

cf-xarray warns or raises at any broken attribute of a Dataset, and real files have
many. So it is shown a stand-in, which has no data and only the attribute in question.
"""

import threading
from collections.abc import Hashable
from functools import lru_cache
from typing import Literal

import cf_xarray
import xarray as xr
from cf_xarray.utils import parse_cell_methods_attr

from xocluster.cf.variables import as_text, attribute, variables_of

# CF's two attributes for the ends of cells, and Ferret's.
BOUNDS_ATTRIBUTES = ("bounds", "climatology", "edges")
# cf-xarray's options are global, so only one thread at a time may set and restore them.
OPTIONS_LOCK = threading.Lock()


def bounds_of(ds: xr.Dataset, name: Hashable) -> list[str]:
    """The variables present that are a variable's bounds, climatology or edges."""
    return [
        bounds
        for key in BOUNDS_ATTRIBUTES
        if (text := attribute(ds.variables[name], key))
        for bounds in _linked(tuple(ds.variables), "bounds", text)
    ]


def ancillaries_of(ds: xr.Dataset, name: Hashable) -> list[str]:
    """The variables present that a variable's ``ancillary_variables`` names."""
    text = attribute(ds.variables[name], "ancillary_variables")
    if not text:
        return []
    return list(_linked(tuple(ds.variables), "ancillary_variables", text))


def cell_measure_of(
    ds: xr.Dataset, name: Hashable, measure: Literal["area", "volume"]
) -> str | None:
    """The variable that holds the area or volume of a variable's cells, if present."""
    text = attribute(ds.variables[name], "cell_measures")
    try:
        linked = parse_cell_methods_attr(text).get(measure)
    except ValueError:  # CMIP files have placeholders here, such as "--OPT"
        return None
    return linked if linked in ds.variables else None


def with_role(ds: xr.Dataset, role: str) -> list[str]:
    """The variables whose ``cf_role`` is `role`, in the Dataset's order."""
    names = [
        name
        for stated, holders in ds.cf.cf_roles.items()
        if as_text(stated) == role
        for name in holders
    ]
    return [name for name in variables_of(ds) if name in names]


@lru_cache(maxsize=1024)
def _linked(names: tuple[Hashable, ...], key: str, text: str) -> tuple[str, ...]:
    """Those of `names` that the attribute `key` links to, if it reads `text`."""
    stand_in = xr.Dataset({"linking": ((), 0, {key: " ".join(text.split())})})
    stand_in = stand_in.assign(
        {n: 0 for n in names if n != "linking" and str(n) in text}
    )
    with OPTIONS_LOCK, cf_xarray.set_options(warn_on_missing_variables=False):
        linked = stand_in.cf.get_associated_variable_names("linking")[key]
    return tuple(name for name in linked if name in names)
