"""Contoured sections, from bottles or from one row of a grid."""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from xocluster.cf import comparable_times
from xocluster.errors import MissingQuantityError
from xocluster.kernels.bridging import bridged
from xocluster.plotting import PLACE_LABELS, point_downward, unbroken
from xocluster.watermass.change import GAP_GROWTH, SURFACE_GAP, TRACK_WIDTH
from xocluster.watermass.features import Samples

if TYPE_CHECKING:
    from matplotlib.axes import Axes

N_DEPTHS, N_ISOPYCNALS = 150, 7
GAP_STEPS = 8  # of the usual distance between stations, that is left blank
LEAST_LEVELS = 3  # of a usual station
STATION_DECIMALS = 2  # the bottles of one cast may each have their own position
CRUISE_DAYS = 90
MOST_MARKED = 20_000


class Section(NamedTuple):
    """The samples of one line of stations."""

    along: str
    rows: pd.DataFrame  # x, depth, value and density

    @classmethod
    def of(cls, samples: Samples, values: xr.Variable) -> "Section | None":
        """None unless those with values form one line of casts, at one time."""
        north, east, depth = (samples[q] for q in ("latitude", "longitude", "depth"))
        placed = {*north.dims, *east.dims, *depth.dims}
        if any(size > 1 and dim not in placed for dim, size in samples.sizes.items()):
            return None
        try:
            density = samples.density()
        except MissingQuantityError:
            density = xr.Variable((), np.nan)
        time = samples.resolver.optional("time")
        days = xr.Variable((), 0.0) if time is None else comparable_times(time) / 86_400
        columns = ["latitude", "longitude", "depth", "value", "density", "days"]
        rows = samples.rows([north, unbroken(east), depth, values, density, days])
        table = pd.DataFrame(rows, columns=columns).dropna(subset=columns[:3])
        known = table.dropna(subset="value")
        across, along = known[columns[:2]].std().sort_values().index
        degrees = known[[across, "days"]].groupby(known[along].round())
        is_split = (degrees.max() - degrees.min() > [TRACK_WIDTH, CRUISE_DAYS]).any(
            axis=1
        )
        sizes = known[along].round(STATION_DECIMALS).value_counts()
        if len(sizes) < 2 or sizes.median() < LEAST_LEVELS or is_split.mean() > 0.25:
            return None
        return cls(along, table.rename(columns={along: "x"}).sort_values("depth"))

    def gridded(self, column: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Places, depths, and the column on (depth, place), with gaps left as NaN."""
        rows = self.rows.dropna(subset=column)
        top, bottom = rows["depth"].min(), rows["depth"].max()
        depths = top + (bottom - top) * np.linspace(0, 1, N_DEPTHS) ** 2
        reach = SURFACE_GAP + GAP_GROWTH * depths
        stations = rows.groupby(rows["x"].round(STATION_DECIMALS))
        casts = pd.DataFrame(
            {
                x: bridged(
                    own["depth"].to_numpy(), own[[column]].to_numpy(), depths, reach
                )[:, 0]
                for x, own in stations
            }
        )
        x = casts.columns.to_numpy(float)
        widest = max(GAP_STEPS * np.median(np.diff(x)), np.ptp(x) / 20)
        nodes = np.union1d(x, (x[1:] + x[:-1]) / 2)
        levels = [
            bridged(x, row[:, None], nodes, widest)[:, 0] for row in casts.to_numpy()
        ]
        return nodes, depths, np.array(levels)

    def fill(self, ax: "Axes", **style: Any) -> Any:
        """Filled contours of the values, with a dot at each sample."""
        drawn = ax.contourf(*self.gridded("value"), **style)
        known = self.rows.dropna(subset="value")
        if len(known) <= MOST_MARKED:
            ax.plot(known["x"], known["depth"], ".", color="0.4", markersize=0.8)
        ax.set(xlabel=PLACE_LABELS[self.along], ylabel="Depth (m)")
        point_downward(ax)
        return drawn

    def draw_isopycnals(self, ax: "Axes") -> None:
        """Lines of σ₀ that part the section about evenly."""
        if (
            self.rows.dropna(subset="density")["x"].round(STATION_DECIMALS).nunique()
            < 2
        ):
            return
        x, depths, density = self.gridded("density")
        if np.isnan(density).all():
            return
        shares = np.arange(1, N_ISOPYCNALS + 1) / (N_ISOPYCNALS + 1)
        levels = np.unique(np.nanquantile(density, shares).round(2))
        lines = ax.contour(x, depths, density, levels, colors="black", linewidths=0.6)
        for label in ax.clabel(lines, fmt="%.2f", fontsize="x-small"):
            label.set_bbox({"fc": "white", "ec": "none", "alpha": 0.7, "pad": 0.5})
