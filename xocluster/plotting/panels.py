"""What the figures of every method share."""

from collections.abc import Callable, Sequence
from functools import cache
from itertools import cycle
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr

from xocluster.errors import InputError

if TYPE_CHECKING:
    from matplotlib.axes import Axes

NOISE_GREY = (0.78, 0.78, 0.78)
MOST_IN_LEGEND = 30
PLACE_LABELS = {"longitude": "Longitude (°E)", "latitude": "Latitude (°N)"}
BREAK_DEGREES = 30  # the least that moving the edge of a map must save
SEAM_DEGREES = 0.001
N_COLOURS, FIRST_COLOUR = 64, (0.12, 0.42, 0.75)
# From linear RGB to Oklab, in which distance follows what the eye tells apart.
TO_CONES = np.array(
    [[0.412, 0.536, 0.051], [0.212, 0.681, 0.107], [0.088, 0.282, 0.630]]
)
TO_OKLAB = np.array(
    [[0.210, 0.794, -0.004], [1.978, -2.429, 0.451], [0.026, 0.783, -0.809]]
)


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


@cache
def _palette() -> np.ndarray:
    """Colours that each lie as far as can be from those before, and from grey."""
    rgb = np.mgrid[0:1:14j, 0:1:14j, 0:1:14j].reshape(3, -1).T
    lab = np.cbrt(rgb**2.2 @ TO_CONES.T) @ TO_OKLAB.T
    chroma = np.hypot(lab[:, 1], lab[:, 2])
    is_fit = (lab[:, 0] > 0.4) & (lab[:, 0] < 0.86) & (chroma > 0.07) & (chroma < 0.2)
    rgb, lab = rgb[is_fit], lab[is_fit] * [0.7, 1, 1]  # hue tells more than lightness
    chosen = [np.linalg.norm(rgb - FIRST_COLOUR, axis=1).argmin()]
    while len(chosen) < N_COLOURS:
        gaps = np.linalg.norm(lab[:, None] - lab[chosen], axis=-1).min(axis=1)
        chosen.append(gaps.argmax())
    return rgb[chosen]


def colours(labels: np.ndarray) -> np.ndarray:
    """An RGB row for each label: grey for noise, else set by its number alone."""
    labels = np.asarray(labels, dtype=int)
    return np.where(labels[:, None] >= 0, _palette()[labels % N_COLOURS], NOISE_GREY)


def point_downward(ax: "Axes") -> None:
    """Make the y axis increase downward, however often it is called."""
    ax.yaxis.set_inverted(True)


def legend(
    ax: "Axes",
    numbers: np.ndarray,
    title: str,
    names: Sequence[str] = (),
    palette: Callable[[np.ndarray], np.ndarray] = colours,
) -> None:
    """A key to the colours of clusters, beside the axes, if there are few enough."""
    from matplotlib.patches import Patch

    if 0 < len(numbers) <= MOST_IN_LEGEND:
        keys = zip(palette(numbers), names or numbers, strict=True)
        ax.legend(
            handles=[Patch(color=colour, label=str(name)) for colour, name in keys],
            title=title,
            fontsize="small",
            frameon=False,
            loc="upper left",
            bbox_to_anchor=(1, 1),
            ncols=1 + len(numbers) // 16,
        )


def label_style(
    ax: "Axes",
    labels: xr.Variable,
    title: str,
    names: Sequence[str] = (),
    palette: Callable[[np.ndarray], np.ndarray] = colours,
) -> tuple[xr.Variable, dict[str, Any]]:
    """Values and a colour map that draw labels, with their key; −2 is left blank."""
    from matplotlib.colors import ListedColormap

    values = labels.values
    numbers = np.unique(values[values >= -1])
    places = np.where(values >= -1, np.searchsorted(numbers, values), np.nan)
    listed = ListedColormap(palette(numbers) if len(numbers) else [NOISE_GREY])
    clusters = numbers[numbers >= 0]
    legend(ax, clusters, title, [names[n] for n in clusters] if names else (), palette)
    style = {"cmap": listed, "vmin": -0.5, "vmax": listed.N - 0.5}
    return xr.Variable(labels.dims, places), style


def draw_map(
    ax: "Axes",
    values: xr.Variable,
    latitude: xr.Variable | None,
    longitude: xr.Variable | None,
    **style: Any,
) -> Any:
    """Map values as cells if they lie on a plain grid, else as dots; NaN is blank."""
    if latitude is None or longitude is None:
        raise InputError(
            "A map needs latitude and longitude. Name them with "
            "names={'latitude': ..., 'longitude': ...}."
        )
    ax.set(xlabel=PLACE_LABELS["longitude"], ylabel=PLACE_LABELS["latitude"])
    return _draw(ax, values, unbroken(longitude), latitude, style | on_earth(ax))


def on_earth(ax: "Axes") -> dict[str, Any]:
    """The style that draws degrees on cartopy's axes; nothing for plain ones."""
    if not hasattr(ax, "projection"):
        return {}
    from cartopy.crs import PlateCarree

    return {"transform": PlateCarree()}


def draw_section(
    ax: "Axes",
    values: xr.Variable,
    latitude: xr.Variable,
    longitude: xr.Variable,
    depth: xr.Variable,
    **style: Any,
) -> Any:
    """Draw values against depth, and whichever of the two places varies more."""
    east = unbroken(longitude)
    is_zonal = np.nanstd(east.values) > np.nanstd(latitude.values)
    ax.set(
        xlabel=PLACE_LABELS["longitude" if is_zonal else "latitude"], ylabel="Depth (m)"
    )
    point_downward(ax)
    return _draw(ax, values, east if is_zonal else latitude, depth, style)


def unbroken(longitude: xr.Variable) -> xr.Variable:
    """Longitudes moved by whole turns, so that no region is cut in two."""
    known = np.unique(longitude.values[~np.isnan(longitude.values)])
    turn = np.sort(known % 360)
    gaps = np.diff(turn, append=turn[:1] + 360)
    if not len(known) or np.ptp(known) <= 360 - gaps.max() + BREAK_DEGREES:
        return longitude
    west = turn[(gaps.argmax() + 1) % len(turn)]
    return (longitude - west) % 360 + west - 360 * (west > 180)


def _draw(
    ax: "Axes", values: xr.Variable, x: xr.Variable, y: xr.Variable, style: dict
) -> Any:
    placed = {*x.dims, *y.dims}
    if extra := [dim for dim, n in values.sizes.items() if dim not in placed and n > 1]:
        raise InputError(
            f"This plot shows one {extra[0]!r} at a time. Select one, as in "
            f".isel({extra[0]}=0), in both the Dataset and what is plotted."
        )
    values = values.squeeze([dim for dim in values.dims if dim not in placed])
    if x.ndim == y.ndim == 1 and values.ndim == 2:
        columns, rows = np.argsort(x.values), np.argsort(y.values)
        cells = values.transpose(*y.dims, *x.dims).values[np.ix_(rows, columns)]
        axes = x.values[columns], y.values[rows]
        return _mesh(ax, *axes, cells, style)
    across, up = (each.set_dims(values.sizes).values for each in (x, y))
    return draw_dots(ax, across, up, values.values, style)


def draw_dots(
    ax: "Axes", x: np.ndarray, y: np.ndarray, values: np.ndarray, style: dict
) -> Any:
    """A dot for each value that is not NaN, the smaller the more there are."""
    dots = np.array([each.ravel() for each in (x, y, values)])
    across, up, shade = dots[:, ~np.isnan(dots).any(axis=0)]
    size = np.clip(40_000 / max(len(shade), 1), 2, 30)
    return ax.scatter(across, up, size, shade, lw=0, rasterized=True, **style)


def corners(centres: np.ndarray, turn: float = 0) -> np.ndarray:
    """Halfway between centres along every axis, and as far beyond the end ones.

    With a `turn`, such as 360 for longitudes, each step goes the shorter way round.
    """
    for axis in range(centres.ndim):
        own = np.moveaxis(centres, axis, 0)
        steps = np.diff(own, axis=0) if len(own) > 1 else 0 * own + (np.ptp(own) == 0)
        steps = (steps + turn / 2) % turn - turn / 2 if turn else steps
        ahead = np.concatenate([steps, steps[-1:]])[: len(own)]
        ends = np.concatenate([own[:1] - steps[:1] / 2, own + ahead / 2])
        centres = np.moveaxis(ends, 0, axis)
    return centres


def draw_cells(
    ax: "Axes",
    x: np.ndarray,
    y: np.ndarray,
    values: np.ndarray,
    turn: float,
    style: dict,
) -> Any:
    """Cells between their corners, but for any that would span the map or lack one."""
    quartets = np.stack(
        [
            (x + 0 * y)[a:, b:][: len(values), : values.shape[1]]
            for a, b in np.ndindex(2, 2)
        ]
    )
    values = np.where(np.ptp(quartets, axis=0) < (turn / 2 or np.inf), values, np.nan)
    x, y = (np.where(np.isnan(each), np.nanmean(each), each) for each in (x, y))
    return _mesh(ax, x, y, values, style)


def _mesh(
    ax: "Axes", x: np.ndarray, y: np.ndarray, values: np.ndarray, style: dict
) -> Any:
    # cartopy paints the whole globe with a cell whose edge lies exactly on the map's.
    nudge = SEAM_DEGREES if hasattr(ax, "projection") else 0
    return ax.pcolormesh(x + nudge, y, values, rasterized=True, **style)


def time_axis(
    ax: "Axes", time: xr.Variable | None, size: int, label: str
) -> np.ndarray:
    """Label the x axis, and give its values: the times if they can be drawn."""
    if time is None or not time.ndim or time.dtype.kind == "O":
        ax.set_xlabel(label)
        return np.arange(size)
    ax.set_xlabel(f"Time ({time.attrs['units']})" if "units" in time.attrs else "Time")
    return time.values


def draw_sweep(ax: "Axes", scores: xr.Dataset, along: str, across: str) -> None:
    """Each score from its least to its greatest, with a line for each of `across`."""
    if scores[along].size == 1 < scores[across].size:
        along, across = across, along
    scores = scores.expand_dims([d for d in (along, across) if d not in scores.dims])
    if extra := [
        d for d, n in scores.sizes.items() if d not in (along, across) and n > 1
    ]:
        raise InputError(
            f"This plot shows one {extra[0]!r} at a time. Select one, as in "
            f".isel({extra[0]}=0)."
        )
    for place, (name, score) in enumerate(scores.items()):
        lines = score.transpose(across, along, ...).values.reshape(
            scores.sizes[across], -1
        )
        least, greatest = pd.Series(lines.ravel(), dtype=float).agg(["min", "max"])
        scaled = (
            (lines - least) / (greatest - least)
            if greatest > least
            else lines * 0 + 0.5
        )
        styles = cycle(("o-", "s--", "^:", "d-."))
        for line, value, style in zip(
            scaled, scores[across].values, styles, strict=False
        ):
            setting = f", {across}={value:g}" if len(lines) > 1 else ""
            label = f"{name} ({least:.4g} to {greatest:.4g}){setting}"
            ax.plot(scores[along], line, style, color=f"C{place}", label=label)
    ax.set(xlabel=along, ylabel="Score, from its least to its greatest")
    ax.locator_params(axis="x", integer=True)
    legend_below(ax)


def legend_below(ax: "Axes", ncols: int = 1) -> None:
    """A key to the lines, where it hides none of them."""
    ax.legend(
        fontsize="small",
        loc="upper center",
        bbox_to_anchor=(0.5, -0.14),
        ncols=ncols,
        frameon=False,
    )
