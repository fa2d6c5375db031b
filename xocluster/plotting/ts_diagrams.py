"""The axes and isopycnals of a T–S diagram, and the names that are written on it."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import gsw
import numpy as np

from xocluster.plotting.axes import AXIS_LABELS, verbatim

if TYPE_CHECKING:
    from matplotlib.axes import Axes

N_ISOPYCNALS = 6
# These sizes are shares of the axes.
LETTER_WIDTH = 0.016
LINE_HEIGHT = 0.05
MARKER_SIZE = 0.04


def finish_ts_diagram(ax: "Axes", salinity: str, temperature: str) -> None:
    """Label the axes with these quantities, and put isopycnals behind the data.

    In-situ temperature gets none, since it does not fix σ₀ without the pressure.
    """
    ax.set(xlabel=AXIS_LABELS[salinity], ylabel=AXIS_LABELS[temperature])
    if temperature == "temperature" or not ax.has_data():
        return
    ax.set(xlim=ax.get_xlim(), ylim=ax.get_ylim())  # so that the lines do not move them
    x, y = np.meshgrid(np.linspace(*ax.get_xlim()).clip(0), np.linspace(*ax.get_ylim()))
    absolute = gsw.SR_from_SP(x) if salinity == "practical_salinity" else x
    is_potential = temperature == "potential_temperature"
    density = gsw.sigma0(absolute, gsw.CT_from_pt(absolute, y) if is_potential else y)
    lines = ax.contour(
        x, y, density, N_ISOPYCNALS, colors="0.6", linewidths=0.5, zorder=0
    )
    ax.clabel(lines, fmt="σ₀ = %g", fontsize="x-small")


def name_points(
    ax: "Axes", points: np.ndarray, names: Sequence[str], markers: np.ndarray
) -> None:
    """Write each name beside its point, clear of the other names and the `markers`."""
    ax.autoscale_view()
    on_axes = ax.transLimits.transform
    places = _clear_places(on_axes(points), names, on_axes(markers))
    box = {"boxstyle": "round,pad=0.15", "fc": "white", "ec": "none", "alpha": 0.85}
    pointer = {"arrowstyle": "-", "linewidth": 0.6, "shrinkA": 0, "shrinkB": 4}
    for name, point, place in zip(names, points, places, strict=True):
        ax.annotate(
            verbatim(name),
            tuple(point),
            tuple(place),
            textcoords="axes fraction",
            ha="center",
            va="center",
            fontsize="small",
            bbox=box,
            arrowprops=pointer,
        )


def _clear_places(
    points: np.ndarray, names: Sequence[str], markers: np.ndarray
) -> np.ndarray:
    """For each name, the nearest place to its point that hides the least."""
    angles = np.radians([90, 45, 135, 0, 180, -45, -135, -90])
    around = np.column_stack([np.cos(angles), np.sin(angles)])
    centres, sizes = markers, np.full(markers.shape, MARKER_SIZE)
    for point, name in zip(points, names, strict=True):
        size = np.array([LETTER_WIDTH * (len(name) + 1), LINE_HEIGHT])
        options = np.vstack(
            [point + around * (size + MARKER_SIZE) * k for k in (0.7, 1.1, 1.6, 2.3)]
        )
        hides = (np.abs(options[:, None] - centres) < (size + sizes) / 2).all(axis=-1)
        is_cut = (np.abs(options - 0.5) > (1 - size) / 2).any(axis=1)
        hides_name = hides[:, len(markers) :].any(axis=1)
        best = options[np.argmin(hides.any(axis=1) + 2 * hides_name + 2 * is_cut)]
        centres, sizes = np.vstack([centres, best]), np.vstack([sizes, size])
    return centres[len(markers) :]
