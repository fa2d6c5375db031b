import gc
import os
from pathlib import Path

import matplotlib
import pytest
import xarray as xr
from hypothesis import settings
from matplotlib import pyplot

matplotlib.use("agg")
# No deadline: the first example of a property also compiles its kernel.
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60)
settings.load_profile("seeded")
# The last is long, and would otherwise run alone at the end.
FIRST = ["staircase", "otse", "r14c", "watermass", "signature", "test_scaling_out.py"]


def pytest_configure():
    # Workers, which inherit this, fill the cores; BLAS's threads would only spin.
    for library in ("OMP", "OPENBLAS"):
        os.environ.setdefault(f"{library}_NUM_THREADS", "1")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A worker takes a method's whole folder, or else a file, and methods go first.

    Each kernel is then compiled once, and is cached before any other test needs it.
    """

    def group(item):
        file = item.nodeid.partition("::")[0]
        return next((part for part in file.split("/") if part in FIRST), file)

    places = {name: place for place, name in enumerate(FIRST)}
    items.sort(key=lambda item: places.get(group(item), len(FIRST)))
    for item in items:
        item.add_marker(pytest.mark.xdist_group(group(item)))


def pytest_collection_finish():
    gc.freeze()  # so that no later collection walks through every module and test


@pytest.fixture(scope="session")
def data():
    """The folder of real files."""
    if not (folder := os.environ.get("XOCLUSTER_TEST_DATA")):
        pytest.skip("needs real data: set XOCLUSTER_TEST_DATA to its folder")
    return Path(folder)


@pytest.fixture(scope="session")
def itp2(data):
    return xr.load_dataset(data / "itp/itp2_025m.nc")


@pytest.fixture(scope="session")
def itp2_up(itp2):
    return itp2.isel(profile=itp2.profile % 2 == 1)


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    pyplot.close("all")
