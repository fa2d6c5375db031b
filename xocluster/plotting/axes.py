"""The axes that a plot is drawn on, and the text that is written on them."""

from collections.abc import Collection, Hashable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr

from xocluster.errors import InputError

if TYPE_CHECKING:
    from matplotlib.axes import Axes

AXIS_LABELS = {
    "longitude": "Longitude (°E)",
    "latitude": "Latitude (°N)",
    "depth": "Depth (m)",
    "pressure": "Pressure (dbar)",
    "temperature": "Temperature (°C)",
    "potential_temperature": "Potential temperature (°C)",
    "conservative_temperature": "Conservative Temperature (°C)",
    "practical_salinity": "Practical salinity",
    "absolute_salinity": "Absolute Salinity (g/kg)",
}


def axes_or_new(ax: "Axes | None", projection: str | None = None) -> "Axes":
    """The caller's axes, or those of a new figure."""
    if ax is not None:
        return ax
    try:
        from matplotlib import pyplot
    except ImportError as error:
        raise ImportError(
            "Plotting needs Matplotlib: install xocluster with its 'plot' extra, or "
            "run pip install matplotlib."
        ) from error
    return pyplot.figure(layout="constrained").add_subplot(projection=projection)


def verbatim(text: object) -> str:
    """Escape text from a user's data, so that Matplotlib shows it as it is written.

    Matplotlib reads what stands between two dollar signs as mathematics, and leaves a
    label that starts with an underscore out of a legend.
    """
    escaped = str(text).replace("$", r"\$")
    return f"\N{ZERO WIDTH SPACE}{escaped}" if escaped.startswith("_") else escaped


def axis_label(name: object, units: str | None) -> str:
    """A name with its units, if it has any, both `verbatim`."""
    return verbatim(f"{name} ({units})" if units and units != "1" else name)


def on_earth(ax: "Axes") -> dict[str, Any]:
    """The style that draws degrees on cartopy's axes. It is empty for plain axes."""
    if not hasattr(ax, "projection"):
        return {}
    from cartopy.crs import PlateCarree

    return {"transform": PlateCarree()}


def point_downward(ax: "Axes") -> None:
    """Make the y axis increase downward, however often this is called."""
    ax.yaxis.set_inverted(True)


def time_axis(
    ax: "Axes", time: xr.Variable | None, size: int, count_label: str
) -> np.ndarray:
    """Label the x axis, and return the times, or a count if they cannot be drawn."""
    if time is None or not time.ndim or time.dtype.kind == "O":
        ax.set_xlabel(count_label)
        return np.arange(size)
    ax.set_xlabel(axis_label("Time", time.attrs.get("units")))
    return time.values


def require_only(
    shown: Collection[Hashable], sizes: Mapping[Any, int], where: str = ""
) -> None:
    """Refuse data that varies along a dimension that the plot does not show."""
    for dim, size in sizes.items():
        if size > 1 and dim not in shown:
            raise InputError(
                f"This plot shows one {dim!r} at a time. Select one, as in "
                f".isel({dim}=0){where}."
            )
