"""From real Argo files to signatures. XOCLUSTER_TEST_DATA names their folder."""

import gc
import shutil
import tempfile
import time
from pathlib import Path

import netCDF4
import numpy as np
import xarray as xr

import xocluster as xoc

from harness import Measurement, measure, real, record, timed

ROUNDS = 5


def bare_read(path, *, masked=True):
    with netCDF4.Dataset(path) as file:
        file.set_auto_maskandscale(masked)
        return [variable[:] for variable in file.variables.values()]


def through_xarray(path):
    with xr.open_dataset(path) as ds:
        return ds.signature.features()


ROUTES = {
    "netCDF4, every variable": bare_read,
    "the same, without masking": lambda path: bare_read(path, masked=False),
    "open_argo to signatures": lambda path: xoc.open_argo(path).signature.features(),
    "xarray.open_dataset to signatures": through_xarray,
}


def cpu_seconds(work, *arguments):
    gc.collect()
    start = time.process_time()
    work(*arguments)
    return time.process_time() - start


def in_turn(path):
    """The routes take turns, so that a busy machine slows them alike."""
    for route in ROUTES.values():
        route(path)

    def work():
        routes, seconds = list(ROUTES.values()), np.empty((ROUNDS, len(ROUTES)))
        random = np.random.default_rng(0)
        for row in seconds:
            # A route pays for memory that the one before it gave back, so they mix.
            for place in random.permutation(len(routes)):
                row[place] = cpu_seconds(routes[place], path)
        return seconds.min(axis=0)

    return work


def argo():
    """One compressed file of 6,868 Argo profiles: the best CPU time of five rounds."""
    path = real("argo", "argo_floats_prof.nc")
    least = [Measurement(own, None, None) for own in timed(in_turn, path).result]
    for label, own in zip(ROUTES, least, strict=True):
        record(label, own, least[0])


def copy_cycles(folder, n_files):
    """One real cycle of 1,010 levels, renumbered."""
    for cycle in range(n_files):
        path = Path(folder, f"D4902252_{cycle:04}.nc")
        shutil.copyfile(real("argo", "D4902252_001.nc"), path)
        with netCDF4.Dataset(path, "a") as file:
            file["CYCLE_NUMBER"][:] = cycle


def from_files(paths):
    def features(own):
        return xoc.open_argo(own, chunks=100).signature.features().compute()

    features(paths[:10])
    return lambda: f"{cpu_seconds(features, paths):.2f} s of CPU"


def files():
    """Many small Argo files, to show that memory does not grow with them."""
    with tempfile.TemporaryDirectory() as folder:
        copy_cycles(folder, 2000)
        paths = sorted(Path(folder).iterdir())
        few = measure("200 files to signatures, in chunks", from_files, paths[:200])
        measure("2,000 files to signatures, in chunks", from_files, paths, against=few)


COMPARISONS = [argo, files]
