"""The scores of a sweep, against the option that was swept."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import xarray as xr

from xocluster.plotting.axes import require_only, verbatim
from xocluster.plotting.colours import legend_below

if TYPE_CHECKING:
    from matplotlib.axes import Axes

LINE_STYLES = ("o-", "s--", "^:", "d-.")


def draw_sweep(
    ax: "Axes",
    scores: Mapping[Any, xr.DataArray],
    swept: Mapping[str, str],
    right: "Axes | None" = None,
) -> str:
    """Draw the scores as lines, and return the option that lies along the x axis.

    `swept` gives the axis label of one or two options. The first of them that has
    several values lies along x, and each value of the other gets a colour. A score with
    an empty name is labelled by that value alone. Each score has a line style, and all
    but the first go on the axes `right`, if there are any.
    """
    table = xr.Dataset(scores)
    require_only(swept, table.sizes)
    along, *across = sorted(swept, key=lambda name: table.sizes.get(name, 1) == 1)
    table = table.expand_dims([name for name in swept if name not in table.dims])
    settings = [f"{name}={value:g}" for name in across for value in table[name].values]
    for number, (name, score) in enumerate(table.items()):
        axes = right if right is not None and number else ax
        lines = score.transpose(..., along).values.reshape(-1, table.sizes[along])
        style = LINE_STYLES[number % len(LINE_STYLES)]
        for place, line in enumerate(lines):
            colour, label = f"C{number}", name
            if len(lines) > 1 or not name:
                colour, label = f"C{place}", f"{name}, {settings[place]}".lstrip(", ")
            axes.plot(table[along], line, style, color=colour, label=verbatim(label))
    ax.set_xlabel(swept[along])
    ax.locator_params(axis="x", integer=True)
    return along


def draw_scaled_sweep(
    ax: "Axes",
    scores: Mapping[Any, xr.DataArray],
    swept: Mapping[str, str],
    elbow: int | None = None,
) -> None:
    """Draw scores of any size on one axis, each from its least to its greatest."""
    scaled = {}
    for name, score in scores.items():
        least, greatest = float(score.min()), float(score.max())
        scaled[f"{name} ({least:.4g} to {greatest:.4g})"] = (
            (score - least) / (greatest - least)
            if greatest > least
            else 0 * score + 0.5
        )
    draw_sweep(ax, scaled, swept)
    if elbow is not None:
        ax.axvline(elbow, color="0.5", linestyle="--", label="elbow")
    ax.set_ylabel("Score, from its least to its greatest")
    legend_below(ax)
