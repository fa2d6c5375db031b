"""Work that cannot be held in memory, or would never end, is refused at once."""

import tracemalloc

import numpy as np
import pytest
import xarray as xr

import xocluster as xoc

from helpers import only_whole
from methods import MEMBERS, bottles, floats, forest, fractions, mixture


def constant(value, **sizes):
    return tuple(sizes), np.broadcast_to(np.float32(value), tuple(sizes.values()))


PLACE = {"lat": np.linspace(-70, 70, 180), "lon": np.arange(360.0)}
RUN = xr.Dataset(
    {"reservoir_age": constant(500, time=22_000, lat=180, lon=360)},
    PLACE | {"time": ("time", np.arange(22_000.0), {"units": "years BP"})},
)
SIZES = {"time": 400, "depth": 50, "lat": 180, "lon": 360}
SEA = xr.Dataset(
    {"theta": constant(5, **SIZES), "salt": constant(35, **SIZES)},
    PLACE | {"depth": np.linspace(0, 2000, 50)},
)
PAIRS = MEMBERS[["potential_temperature", "practical_salinity"]]
PERIODS = {"early": (2005, 2010), "late": (2015, 2020), "groups": "section"}
TABLE = bottles()
MIX = fractions(TABLE)
TOO_MUCH = {
    "resolve": lambda: xoc.resolve(SEA),
    "staircase.cluster": SEA.staircase.cluster,
    "staircase.features": SEA.staircase.features,
    "signature.features": SEA.signature.features,
    "signature.fit": SEA.signature.fit,
    "signature.sample": lambda: mixture().signature.sample(10**9),
    "watermass.fractions": lambda: SEA.watermass.fractions(
        end_members=PAIRS.isel(source=[0, 1, 2])
    ),
    "watermass.predict": lambda: SEA.watermass.predict(forest()),
    "watermass.fit": lambda: TABLE.watermass.fit(MIX, trees=10_000, folds=100),
    "watermass.change": lambda: TABLE.watermass.change(MIX, resolution=1e-9, **PERIODS),
    "otse.cluster": SEA.otse.cluster,
    "r14c.reservoir_age": RUN.r14c.reservoir_age,
    "r14c.features": RUN.r14c.features,
    "r14c.cluster": RUN.r14c.cluster,
    "samples.staircase": lambda: xoc.samples.staircase(spacing=1e-6),
    "samples.profiles": lambda: xoc.samples.profiles(n_profiles=10**8),
    "samples.bottles": lambda: xoc.samples.bottles(n_stations=10**8),
    "samples.monthly_grid": lambda: xoc.samples.monthly_grid(resolution=1e-3),
    "samples.thermocline": lambda: xoc.samples.thermocline(resolution=1e-3),
    "samples.reservoir_ages": lambda: xoc.samples.reservoir_ages(resolution=1e-3),
}


def peak_bytes(call):
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("name", TOO_MUCH)
def test_past_eight_gigabytes_is_refused_before_it_is_taken(name):
    def refused():
        with pytest.raises(xoc.InputError, match="past the limit of 8 GB"):
            TOO_MUCH[name]()

    assert peak_bytes(refused) < 3e8


def test_the_memory_limit_can_be_changed_for_a_while():
    with xoc.set_options(memory_limit="2 kB"):
        with pytest.raises(xoc.InputError, match=r"limit of 2e-06 GB.*set_options"):
            fractions(TABLE)
        with xoc.set_options(memory_limit=1e9):
            xr.testing.assert_identical(fractions(TABLE), MIX)
    xr.testing.assert_identical(fractions(TABLE), MIX)


@pytest.mark.parametrize(
    "options",
    [{"memory_limit": v} for v in (0, -1, np.nan, "much", True)]
    + [{"block_size": 0.5}],
)
def test_limits_that_make_no_sense_are_refused(options):
    with pytest.raises(xoc.InputError, match=f"{next(iter(options))} must be"):
        xoc.set_options(**options)


@only_whole
@pytest.mark.parametrize("offset", [10**9, 2**32])
def test_labels_with_absurd_numbers_are_refused(method, ds, labels, offset):
    huge = labels.copy(data=np.where(labels < 0, labels, labels.astype(int) + offset))
    with pytest.raises(xoc.InputError, match="Number them from 0"):
        method.on(ds).summary(huge)
    with pytest.raises(xoc.InputError, match="Number them from 0"):
        xoc.match_labels(huge.drop_attrs(), labels.drop_attrs())


def test_absurd_counts_are_refused():
    argo = floats().signature
    with pytest.raises(xoc.InputError, match=r"restarts must be .* to 1000"):
        argo.fit(restarts=10**9)
    with pytest.raises(xoc.InputError, match="n_clusters lists over 10,000"):
        argo.sweep(n_clusters=range(2, 10**12))
    with pytest.raises(xoc.InputError, match=r"draws must be .* to 10000"):
        TABLE.watermass.uncertainty(end_members=MEMBERS, spread={}, draws=10**9)


@pytest.mark.parametrize("area", [0.0, -1.0, np.inf])
def test_areas_that_no_cell_has_give_way_to_the_grids_own(area):
    run = xoc.samples.reservoir_ages(resolution=20, n_times=10)
    expected = run.r14c.cluster(method="ward", n_clusters=3)
    run["area"] = (expected.dims, np.full(expected.shape, area), {"units": "m2"})
    run.delta14c.attrs["cell_measures"] = "area: area"
    xr.testing.assert_identical(run.r14c.cluster(method="ward", n_clusters=3), expected)


def test_matching_many_structures_needs_no_matrix_of_all_pairs():
    n = 9000
    own = xr.DataArray(np.arange(3 * n, dtype=np.int32) // 3, dims="cell")
    numbers = np.random.default_rng(0).permutation(n).astype(np.int32)
    reference = own.copy(data=np.roll(numbers[own], 1))
    np.testing.assert_array_equal(xoc.match_labels(own, reference), numbers[own])
    assert peak_bytes(lambda: xoc.match_labels(own, reference)) < n * n / 4
