"""The files that these tests write are synthetic, and follow the Argo user's manual."""

import pickle
import warnings

import dask
import netCDF4
import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_array_equal

import xocluster as xoc

from helpers import cf_errors, in_blocks_of, lossy, no_computing, reloaded

nan = np.nan
CTD = ("PRES", "TEMP", "PSAL")
UNITS = {
    "PRES": "decibar",
    "TEMP": "degree_Celsius",
    "PSAL": "psu",
    "DOXY": "micromole/kg",
    "CHLA": "mg/m3",
}
ENDS = {
    "PRES": (4, 2010),
    "TEMP": (20, 3),
    "PSAL": (36, 34.5),
    "DOXY": (250, 150),
    "CHLA": (1, 0),
}
MEASURED = ("pressure", "temperature", "practical_salinity", "oxygen")
REAL = [
    *(f"{number}_prof.nc" for number in (13857, 1900857, 2902696, 5900865)),
    *("2902746_Sprof.nc", "D3902131_001D.nc", "D4902252_001.nc"),
    *("R3901602_163.nc", "R6903247_001.nc"),
]


def write(
    path, cycles=(1,), n_levels=4, parameters=CTD, form="NETCDF3_CLASSIC", **changes
):
    """`changes` replace variables by name, or leave them out with None."""
    n = len(cycles)
    content = {
        "DATA_TYPE": "Argo profile",
        "DATE_UPDATE": "20200101000000",
        "PLATFORM_NUMBER": ["6900001"] * n,
        "CYCLE_NUMBER": np.array(cycles, "i4"),
        "DIRECTION": "A" * n,
        "DATA_MODE": "D" * n,
        "JULD": 25_000.25 + 10.0 * np.array(cycles),
        "JULD_QC": "1" * n,
        "LATITUDE": 30 + np.array(cycles) / 8,
        "LONGITUDE": np.full(n, -40.5),
        "POSITION_QC": "1" * n,
        "VERTICAL_SAMPLING_SCHEME": ["Primary sampling: averaged []"] * n,
    }
    for name in parameters:
        raw = np.linspace(*ENDS[name], n_levels) + np.array(cycles)[:, None] / 64
        for key, values in ((name, raw), (f"{name}_ADJUSTED", raw + 0.25)):
            content |= {key: values, f"{key}_QC": ["1" * n_levels] * n}
    path.parent.mkdir(parents=True, exist_ok=True)
    with netCDF4.Dataset(path, "w", format=form) as file:
        file.Conventions = "Argo-3.1 CF-1.6"
        file.createDimension("N_PROF", n)
        file.createDimension("N_LEVELS", n_levels)
        for name, values in (content | changes).items():
            if values is not None:
                _add(file, name, np.array(values))
    return path


def _add(file, name, values):
    dims = ("N_PROF", "N_LEVELS")[: values.ndim]
    if values.dtype.kind != "U":
        dtype = "f4" if values.ndim == 2 else values.dtype
        fill = 999_999 if name == "JULD" else 99_999
        variable = file.createVariable(name, dtype, dims, fill_value=fill)
        variable[:] = np.nan_to_num(values, nan=fill)
        if units := UNITS.get(name.removesuffix("_ADJUSTED")):
            variable.units = units
        if name == "JULD":
            variable.units = "days since 1950-01-01 00:00:00 UTC"
        return
    is_lettered = name.endswith(("_QC", "DATA_MODE", "DIRECTION"))
    width = values.dtype.itemsize // 4 if is_lettered else 64
    letters = np.char.ljust(values, width).astype(f"S{width}")[..., None].view("S1")
    if name.endswith("PARAMETERS") or name == "PARAMETER_DATA_MODE":
        dims = ("N_PROF", "N_PARAM")
    elif is_lettered:
        dims = ("N_PROF", "N_LEVELS")[: letters.ndim]
    dims += () if is_lettered else ("STRING64",)
    for dim, size in zip(dims, letters.shape, strict=True):
        if dim not in file.dimensions:
            file.createDimension(dim, size)
    file.createVariable(name, "S1", dims, fill_value=b" ")[:] = letters


def write_synthetic(path, **changes):
    return write(
        path,
        (1, 2),
        parameters=(*CTD, "DOXY", "CHLA"),
        form="NETCDF4_CLASSIC",
        DATA_TYPE="Argo synthetic profile",
        DATA_MODE=None,
        VERTICAL_SAMPLING_SCHEME=None,
        STATION_PARAMETERS=[[*CTD, "DOXY", "CHLA"], ["DOXY", *CTD, "CHLA"]],
        PARAMETER_DATA_MODE=["DDDRA", "ADDRR"],
        **changes,
    )


def assert_as_alone(argo, path, rows=slice(None)):
    """`resolve` gives these profiles just what it gives on the file, and then NaN."""
    alone = xoc.resolve(xr.load_dataset(path)).isel(N_PROF=rows)
    ours = xoc.resolve(argo)
    for name in (*MEASURED, "latitude", "longitude", "time"):
        if name not in alone:
            assert name not in ours or ours[name].isnull().all(), name
            continue
        values, n_levels = ours[name].values, alone.sizes["N_LEVELS"]
        if values.ndim == 2:
            assert np.isnan(values[:, n_levels:]).all(), name
            values = values[:, :n_levels]
        assert_array_equal(values, alone[name].values, err_msg=name)


def of_float(argo, number):
    return argo.isel(profile=argo.platform_number.values == number)


def test_data_modes_and_flags_choose_each_value(tmp_path):
    path = write(
        tmp_path / "6900001_prof.nc",
        (1, 2, 3),
        DATA_MODE="RAD",
        PSAL=[[35, 35, 35, 35]] * 3,
        PSAL_QC=["14 8", "1141", "1111"],
        PSAL_ADJUSTED=[[34, 34, 34, 34], [34, nan, nan, 34], [nan, nan, 34, 34]],
        PSAL_ADJUSTED_QC=["1111", "1  3", "4125"],
        POSITION_QC="141",
        JULD_QC="113",
    )
    argo = xoc.open_argo(path)
    resolved = xoc.resolve(argo)
    assert_array_equal(
        resolved.practical_salinity,
        [[35, nan, 35, 35], [34, 35, nan, nan], [nan, nan, 34, 34]],
    )
    assert_array_equal(resolved.latitude, [30.125, nan, 30.375])
    assert resolved.time.isnull().values.tolist() == [False, False, True]
    assert resolved.time[0] == np.datetime64("2018-06-23T06")
    assert argo.salinity_data_mode.values.tolist() == ["R", "A", "D"]
    assert_as_alone(argo, path)


@pytest.mark.parametrize("seed", range(3))
def test_any_mixture_of_gaps_flags_and_modes_resolves_as_in_the_file(tmp_path, seed):
    random, changes = np.random.default_rng(seed), {}
    for name in (*CTD, *(f"{raw}_ADJUSTED" for raw in CTD)):
        values = random.uniform(*sorted(ENDS[name[:4]]), (12, 30))
        changes[name] = np.where(random.random(values.shape) < 0.3, nan, values)
        flags = random.choice(list(" 012345689"), values.shape)
        changes[f"{name}_QC"] = ["".join(row) for row in flags]
    changes[["PSAL_ADJUSTED_QC", "PSAL_QC", "JULD_QC"][seed]] = None
    path = write(tmp_path / "1_prof.nc", range(12), 30, DATA_MODE="RAD " * 3, **changes)
    assert_as_alone(xoc.open_argo(path), path)


@pytest.mark.parametrize("chunks", [None, 1, 3, "auto", {}, {"profile": -1}])
def test_files_of_different_shapes(tmp_path, chunks):
    paths = {
        6900001: write_synthetic(tmp_path / "6900001_Sprof.nc"),
        2: write(
            tmp_path / "2_prof.nc", (1, 2), 7, CTD[:2], PLATFORM_NUMBER=["2", "2"]
        ),
        3: write(
            tmp_path / "R3_005.nc",
            (5,),
            2,
            PLATFORM_NUMBER=["3"],
            JULD=[nan],
            LATITUDE=[nan],
            **{f"{name}_ADJUSTED{end}": None for name in CTD for end in ("", "_QC")},
        ),
    }
    argo = xoc.open_argo(tmp_path, chunks=chunks)
    assert dict(argo.sizes) == {"profile": 5, "level": 7}
    assert argo.platform_number.values.tolist() == [2, 2, 3, 6900001, 6900001]
    assert argo.profile[-1] == 69_000_010_000_200
    for number, path in paths.items():
        assert_as_alone(of_float(argo, number), path)
    assert argo.oxygen_data_mode.values.tolist() == ["", "", "", "R", "A"]
    assert_array_equal(argo.chla[3:, 0], [1.25 + 1 / 64, 1 + 2 / 64])
    assert argo.chla.units == "mg/m3"
    saved = reloaded(argo, tmp_path)
    xr.testing.assert_equal(saved, argo)
    assert saved.salinity_qc.dtype == np.int8


def test_the_dataset_is_cf_and_takes_its_labels(tmp_path):
    path = write(tmp_path / "6900001_prof.nc", range(40), 60)
    argo = xoc.open_argo(path)
    assert cf_errors(argo, tmp_path) == []
    regime = argo.signature.cluster(n_clusters=2)
    saved = reloaded(argo.assign(regime=regime), tmp_path)
    assert saved.signature.summary("regime").sizes["cluster"] == 2


def test_a_raw_dataset_is_writable_without_its_encoding(tmp_path):
    path = write_synthetic(tmp_path / "6900001_Sprof.nc", PSAL_QC=["14  ", "1111"])
    saved = reloaded(xr.load_dataset(path).drop_encoding(), tmp_path)
    xr.testing.assert_equal(xoc.resolve(saved), xoc.resolve(xr.load_dataset(path)))


@pytest.mark.parametrize("in_blocks", [False, True])
def test_rejected_values_are_counted_as_left_out(tmp_path, in_blocks):
    salinity = np.full((4, 60), 35.0)
    salinity[0] = nan
    flags = ["4" * 60, "3" * 60, "1" * 60, "1" * 60]
    path = write(
        tmp_path / "1_prof.nc",
        range(4),
        60,
        PSAL_ADJUSTED=salinity,
        PSAL_ADJUSTED_QC=flags,
    )
    argo = xoc.open_argo(path)
    for ds in (argo, argo.transpose("level", ...), xr.load_dataset(path)):
        with (
            in_blocks_of(60 if in_blocks else 10**6),
            pytest.warns(xoc.DataWarning, match="2 of the 4 .*: 2 have .* flagged"),
        ):
            ds.signature.features()


@pytest.mark.parametrize(
    ("schemes", "row"),
    [
        (["Primary sampling: mixed", "Secondary sampling:", "Bounce sampling:"], 0),
        (["Near-surface sampling: discrete", "", "Primary sampling: averaged"], 2),
        (["", "", ""], 0),
        (None, 0),
    ],
)
def test_only_the_primary_profile_is_kept(tmp_path, schemes, row):
    path = write(
        tmp_path / "R6900001_001.nc",
        (1, 1, 1),
        DATA_MODE="RRR",
        TEMP=np.arange(1.0, 13).reshape(3, 4),
        VERTICAL_SAMPLING_SCHEME=schemes,
    )
    assert_as_alone(xoc.open_argo(path), path, [row])


def test_a_descent_and_a_reused_number_are_profiles_of_their_own(tmp_path):
    write(tmp_path / "D6900001_001D.nc", DIRECTION="D")
    write(tmp_path / "6900001_prof.nc", (2, 1, 2), JULD=[25020.0, 25010, 27580])
    argo = xoc.open_argo(tmp_path)
    assert argo.direction.values.tolist() == ["D", "A", "A", "A"]
    assert (argo.profile % 10_000).values.tolist() == [101, 100, 200, 202]
    assert_array_equal(argo.temperature[:, 0], 20.25 + np.array([1, 1, 2, 2]) / 64)


def test_a_file_of_several_floats_keeps_its_order(tmp_path):
    path = write(tmp_path / "20200101_prof.nc", (7, 7, 3), PLATFORM_NUMBER=list("524"))
    assert_as_alone(xoc.open_argo(path), path)


@pytest.mark.parametrize(
    ("best", "worse"),
    [
        ({}, {"DATA_MODE": "A", "DATE_UPDATE": "20250101000000", "JULD": [9000.0]}),
        ({"DATA_MODE": "A"}, {"DATA_MODE": "R"}),
        ({"DATE_UPDATE": "20250101000000"}, {}),
    ],
)
@pytest.mark.parametrize("names", [("a.nc", "b.nc"), ("b.nc", "a.nc")])
def test_a_cycle_is_taken_once_from_its_best_copy(tmp_path, best, worse, names):
    kept = write(tmp_path / names[0], **best)
    other = write(tmp_path / names[1], n_levels=9, **worse)
    with pytest.warns(xoc.DataWarning, match=f"Skipped {other.name} .its cycles"):
        argo = xoc.open_argo([kept, other])
    xr.testing.assert_identical(argo, xoc.open_argo(kept))


def test_a_gdac_tree_gives_each_cycle_once_and_names_the_rest(tmp_path):
    home = tmp_path / "dac/coriolis/6900001"
    write(home / "6900001_prof.nc", (1, 2, 3), DATA_MODE="DRR")
    write_synthetic(home / "6900001_Sprof.nc")
    write(home / "profiles/R6900001_001.nc", DATA_MODE="R")
    write(home / "profiles/D6900001_002.nc", (2,))
    write(home / "profiles/R6900001_004.nc", (4,), DATA_MODE="R")
    write(home / "profiles/R6900001_005.nc", VERTICAL_SAMPLING_SCHEME=["Secondary"])
    unread = ["6900001_meta.nc", "6900001_tech.nc", "6900001_Rtraj.nc", "mine.nc"]
    for name in [*unread, "BD6900001_001.nc", "R6900001_006.nc.part", "index.txt"]:
        (home / name).touch()
    with pytest.warns(xoc.DataWarning) as caught:
        argo = xoc.open_argo(tmp_path)
    assert argo.cycle_number.values.tolist() == [1, 2, 3, 4]
    assert argo.temperature_data_mode.values.tolist() == ["D", "D", "R", "R"]
    assert "oxygen" not in argo
    (message,) = [str(warning.message) for warning in caught]
    for name in [*unread, "BD69", "Sprof", "R6900001_001", "_005", "_006"]:
        assert name in message
    with warnings.catch_warnings(action="ignore"):
        for paths in (tmp_path / "dac/*", [home / "profiles", home], str(home)):
            xr.testing.assert_identical(xoc.open_argo(paths), argo)
        lazy = xoc.open_argo(tmp_path, chunks=3)
    xr.testing.assert_identical(lazy.compute(), argo)


@pytest.mark.parametrize(
    ("kind", "cause"), [("B-Argo profile", "S-files"), ("Argo meta-data", "no prof")]
)
def test_renamed_files_are_known_by_their_type(tmp_path, kind, cause):
    with pytest.raises(xoc.InputError, match=f"No Argo profiles in a.nc.*{cause}"):
        xoc.open_argo(write(tmp_path / "a.nc", DATA_TYPE=kind))


@pytest.mark.parametrize("paths", ["", "*.nc", "absent.nc", None])
def test_no_file_is_refused(tmp_path, paths):
    with pytest.raises(xoc.InputError, match=r"No Argo file|empty"):
        xoc.open_argo([] if paths is None else tmp_path / paths)


@pytest.mark.parametrize("form", ["NETCDF3_CLASSIC", "NETCDF3_64BIT_OFFSET", "NETCDF4"])
@pytest.mark.parametrize("end", [0, 200, -300, -1])
def test_a_cut_file_is_named(tmp_path, form, end):
    path = write(tmp_path / "D6900001_001.nc", n_levels=100, form=form)
    xoc.open_argo(path)
    path.write_bytes(path.read_bytes()[:end])
    with pytest.raises(xoc.InputError, match=f"Cannot read .*{path.name}"):
        xoc.open_argo(tmp_path, chunks=1)


@pytest.mark.parametrize("form", ["CLASSIC", "64BIT_OFFSET", "64BIT_DATA"])
@pytest.mark.parametrize("n_records", [None, 0, 3])
@pytest.mark.parametrize("last_value", [0, 256, 257])
def test_a_classic_file_is_whole_whatever_it_ends_in(
    tmp_path, form, n_records, last_value
):
    """Lost bytes read as zeros, and so must be told from zeros that are stored."""
    path = write(tmp_path / "a.nc", n_levels=1, form=f"NETCDF3_{form}")
    with netCDF4.Dataset(path, "a") as file:
        if n_records is not None:
            file.createDimension("N_HISTORY", None)
            for name in ("HISTORY_START", "HISTORY_STOP"):
                history = file.createVariable(name, "i4", "N_HISTORY")
                history[:n_records] = np.full(n_records, last_value)
        file.createVariable("LAST", "i4", "N_PROF")[:] = (
            257 if n_records else last_value
        )
    content = path.read_bytes()
    assert content[-4:] == last_value.to_bytes(4, "big")
    assert xoc.open_argo(path).sizes["profile"] == 1
    for n_lost in (1, 4, 5, 100):
        path.write_bytes(content[:-n_lost])
        with pytest.raises(xoc.InputError, match="cut short"):
            xoc.open_argo(path)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"PLATFORM_NUMBER": None}, "lacks PLATFORM_NUMBER"),
        ({"PLATFORM_NUMBER": [" "]}, "no float or cycle number"),
        ({"CYCLE_NUMBER": np.array([99_999], "i4")}, "no float or cycle number"),
        ({"DATA_MODE": None}, "no DATA_MODE"),
        ({"PARAMETER_DATA_MODE": ["DDD"]}, "without STATION_PARAMETERS"),
    ],
)
def test_a_file_that_cannot_be_read_rightly_is_named(tmp_path, changes, cause):
    with pytest.raises(xoc.InputError, match=f"a.nc.*{cause}"):
        xoc.open_argo(write(tmp_path / "a.nc", **changes))


@pytest.mark.parametrize(
    ("name", "units"),
    [
        ("PRES_ADJUSTED", "bar"),
        ("DOXY", "umol/l"),
        ("CHLA", "g/m3"),
        ("JULD", "days since 1970-01-01"),
    ],
)
def test_other_units_are_refused(tmp_path, name, units):
    path = write_synthetic(tmp_path / "a.nc")
    with netCDF4.Dataset(path, "a") as file:
        file[name].units = units
    with pytest.raises(xoc.InputError, match=f"a.nc.*{units}"):
        xoc.open_argo(path)


def test_packed_values_are_unpacked(tmp_path):
    path = write(tmp_path / "a.nc")
    with netCDF4.Dataset(path, "a") as file:
        file["TEMP_ADJUSTED"].scale_factor = 0.3
    assert_as_alone(xoc.open_argo(path), path)


def test_chunks_read_only_their_own_files_and_under_xarrays_lock(tmp_path, monkeypatch):
    for cycle in range(12):
        write(tmp_path / f"D6900001_{cycle:03}.nc", (cycle,), 60 + cycle)
    eager = xoc.open_argo(tmp_path)
    with no_computing():
        lazy = xoc.open_argo(tmp_path, chunks=2)
        features = lazy.signature.features()
    opens, real = [], netCDF4.Dataset
    store = xr.backends.NetCDF4DataStore.open(tmp_path / "D6900001_000.nc")
    store.close()

    def watched(path, **options):
        opens.append(store.lock.locked())
        return real(path, **options)

    monkeypatch.setattr(netCDF4, "Dataset", watched)
    lazy.isel(profile=[4]).compute()
    assert len(opens) == 2
    with dask.config.set(scheduler="threads", num_workers=4):
        xr.testing.assert_identical(pickle.loads(pickle.dumps(lazy)).compute(), eager)
        assert len(opens) == 2 + 12
        assert_array_equal(features, eager.signature.features())
    assert all(opens)


def test_a_file_that_changes_after_opening_is_refused(tmp_path):
    path = write(tmp_path / "6900001_prof.nc", (2, 3))
    lazy = xoc.open_argo(path, chunks=1)
    write(path, (1, 2, 3))
    with pytest.raises(xoc.InputError, match=f"{path.name} has changed"):
        lazy.compute()


def test_too_much_for_memory_is_refused_unless_chunked(tmp_path):
    write(tmp_path / "6900001_prof.nc", range(1, 12_001), 1)
    write(tmp_path / "D6900001_000.nc", (0,), 50_000)
    with pytest.raises(xoc.InputError, match=r"9 GB.*chunks="):
        xoc.open_argo(tmp_path)
    assert xoc.open_argo(tmp_path, chunks="auto").temperature.chunks[0][0] == 20


@pytest.mark.parametrize("chunks", [0, 1.5, True, "big", {"N_PROF": 2}, {"level": 2}])
def test_other_chunks_are_refused(tmp_path, chunks):
    with pytest.raises(xoc.InputError, match="chunks must be"):
        xoc.open_argo(write(tmp_path / "a.nc"), chunks=chunks)


@pytest.mark.parametrize("progress", [True, False, None])
def test_a_progress_bar_counts_the_files_when_asked_for(tmp_path, capsys, progress):
    paths = [write(tmp_path / f"{cycle}.nc", (cycle,)) for cycle in (1, 2, 3)]
    xoc.open_argo(paths, chunks=1, progress=progress)
    assert ("3/3" in capsys.readouterr().err) == bool(progress)


@pytest.fixture(scope="module")
def real(data):
    return xoc.open_argo([data / "argo" / name for name in REAL])


@pytest.mark.parametrize("name", REAL)
def test_real_files_resolve_together_as_they_do_alone(data, real, name):
    one_float = of_float(real, int(name.lstrip("RD").split("_")[0]))
    path, is_single = data / "argo" / name, "prof" not in name
    assert_as_alone(one_float, path, [0] if is_single else slice(None))
    with netCDF4.Dataset(path) as file:
        is_delayed = (one_float.temperature_data_mode == "D").values
        direct = file["TEMP_ADJUSTED"][: len(is_delayed)][is_delayed]
    ours = one_float.temperature.values[is_delayed, : direct.shape[1]]
    assert_array_equal(ours[~np.ma.getmaskarray(direct)], direct.compressed())


@lossy
def test_real_floats_give_the_features_that_xarray_leads_to(data):
    path = data / "argo/argo_cycles_prof.nc"
    ours = xoc.open_argo(path).signature.features()
    assert_array_equal(ours, xr.load_dataset(path).signature.features())


@lossy
def test_a_real_dataset_is_saved_with_its_labels_as_the_manual_says(data, tmp_path):
    with xr.open_dataset(data / "argo/2902696_prof.nc") as raw:
        regime = raw.signature.cluster(n_clusters=3)
        saved = reloaded(raw.assign(regime=regime).drop_encoding(), tmp_path)
    assert_array_equal(saved.regime, regime)
    assert saved.signature.summary("regime").sizes["cluster"] == 3


@pytest.mark.parametrize("name", REAL)
def test_real_datasets_are_writable_without_their_encoding(data, tmp_path, name):
    raw = xr.load_dataset(data / "argo" / name)
    saved = reloaded(raw.drop_encoding(), tmp_path)
    xr.testing.assert_equal(xoc.resolve(saved), xoc.resolve(raw))


def test_a_real_file_without_its_last_bytes_is_refused(data, tmp_path):
    path = tmp_path / "D4902252_001.nc"
    path.write_bytes((data / "argo" / path.name).read_bytes()[:-4])
    with pytest.raises(xoc.InputError, match="cut short"):
        xoc.open_argo(path)
