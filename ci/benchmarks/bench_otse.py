"""`.otse` on a synthetic global ocean."""

import tempfile
from pathlib import Path

import numpy as np
import xarray as xr

import xocluster as xoc

from harness import measure, timed

DEPTHS = np.r_[5, 10:200:10, 200:500:20, 500:1300:50, 1300:1900:100]


def ocean(resolution):
    """57 levels, with a wavy thermocline, noise and a continent."""
    axes = {
        "depth": DEPTHS[:57].astype(float),
        "lat": np.arange(-90 + resolution / 2, 90, resolution),
        "lon": np.arange(0, 360, resolution),
    }
    depth, north, east = (each.astype("f4") for each in np.ix_(*axes.values()))
    middle = 130 + 60 * np.sin(east / 9) * np.cos(north / 7)
    field = 2 + 13 * np.cos(np.radians(north)) * (1 - np.tanh((depth - middle) / 70))
    field += 0.05 * np.random.default_rng(0).standard_normal(field.shape, "f4")
    field[:, :, (east.ravel() > 260) & (east.ravel() < 300)] = np.nan
    return xr.Dataset({"temp": (tuple(axes), field)}, axes)


def tracked(n_structures):
    """Ten steps on one grid, cut into so many structures that each drift by a cell."""
    axes = {"time": np.arange(10), "depth": [5.0, 15], "lat": np.arange(100) / 2}
    axes["lon"] = np.arange(600) / 2
    cells = np.arange(2 * 100 * 600).reshape(2, 100, 600) % 60_000
    labels = np.stack([np.roll(cells * n_structures // 60_000, n) for n in range(10)])
    sea = xr.Dataset({"temp": (tuple(axes), np.full(labels.shape, 9.0))}, axes)
    body = sea.temp.copy(data=labels)
    return lambda: sea.otse.track(body).sizes["cluster"]


def tracking():
    """Synthetic structures."""
    own = measure("track, 1,000 structures in each of 10 steps", tracked, 1000)
    measure("track, 10,000", tracked, 10_000, against=own)


def write(path, resolution):
    return lambda: ocean(resolution).to_netcdf(path)


def from_file(path):
    small = xoc.samples.thermocline()
    small.otse.summary(small.otse.cluster())

    def work():
        sea = xr.open_dataset(path)
        body = sea.otse.cluster()
        body.to_netcdf(path.with_suffix(".labels.nc"))
        return sea.otse.summary(body).n_samples.values[:2]

    return work


def size():
    """A synthetic globe of 57 levels."""
    with tempfile.TemporaryDirectory() as folder:
        own = None
        for resolution in (0.75, 0.25):
            path = Path(folder, f"{resolution}.nc")
            timed(write, path, resolution, repeats=1)
            own = measure(
                f"global {resolution}°: file to labels and summary",
                from_file,
                path,
                against=own,
            )


COMPARISONS = [tracking, size]
