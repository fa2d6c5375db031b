"""`open_argo`: the chosen profiles' values, read at once or in dask chunks."""

from collections.abc import Mapping
from numbers import Integral
from operator import getitem
from typing import Any, Literal, NamedTuple

import numpy as np
import xarray as xr

from xocluster.cf import QUANTITIES
from xocluster.errors import InputError
from xocluster.io.argo.choice import ChosenProfiles, choose_profiles
from xocluster.io.argo.files import (
    CORE,
    QUANTITY_OF,
    TIME_UNITS,
    FileVersion,
    Parameter,
    cycle_keys,
    read_values,
)
from xocluster.io.paths import Paths
from xocluster.parallel import block_shape, counted, progress_bar, require_memory
from xocluster.version import __version__

ChunkSize = int | Literal["auto"]
Chunks = ChunkSize | Mapping[str, ChunkSize] | None
Arrays = dict[str, tuple[Any, Any]]  # for each parameter, its values and its flags

DIMS = ("profile", "level")
FLAGS = {
    0: "not_checked",
    1: "good",
    2: "probably_good",
    3: "probably_bad",
    4: "bad",
    5: "changed",
    8: "estimated",
    9: "missing",
}
CREDIT = (
    "These data were collected and made freely available by the International Argo "
    "Program and the national programs that contribute to it (doi:10.17882/42182)"
)


def open_argo(
    paths: Paths, *, chunks: Chunks = None, progress: bool | None = None
) -> xr.Dataset:
    """Read Argo profile files into one Dataset on (profile, level).

    Each cycle gives its primary profile, once for each direction. Of several copies,
    delayed mode wins over adjusted, and adjusted over real time. Among equals, a core
    file wins over a synthetic one, and then the file that was updated last.

    Parameters
    ----------
    paths : path or list of paths
        Files, folders or glob patterns. The files are the GDACs' single-cycle files
        (``D6901234_001.nc``), their ``_prof.nc`` files, or the synthetic form of
        either. A folder gives those that are so named, in its subfolders too.
    chunks : int, "auto" or dict, optional
        The number of profiles in a dask chunk, also as ``{"profile": 1000}``.
        ``"auto"`` and ``{}`` give chunks of about a million values. Only the floats'
        numbers, times and positions are then read at once.
    progress : bool, optional
        Force the progress bar on or off.

    Returns
    -------
    xarray.Dataset
        ``temperature`` (°C, in situ), ``salinity`` (practical), ``oxygen`` and
        ``nitrate`` (µmol/kg) and any other adjustable parameter that the files hold,
        with ``pressure`` (dbar). Values are the adjusted ones where the data mode,
        such as ``salinity_data_mode``, is A or D. Bad values stay in, beside flags
        such as ``salinity_qc``; `resolve` and every method apply these. Each profile
        has a ``platform_number``, ``cycle_number``, ``direction``, ``time``,
        ``latitude`` and ``longitude``.

    Raises
    ------
    InputError
        If there is no profile, a file is damaged, or without `chunks` the values
        would take over 8 GB.

    Warns
    -----
    DataWarning
        With the files that were skipped, such as B-files and trajectories.

    Examples
    --------
    To cluster the ascents of all the floats of one data centre::

        argo = xoc.open_argo("dac/coriolis/*/*_prof.nc", chunks="auto")
        ascents = argo.isel(profile=argo.direction == "A")
        regime = ascents.signature.cluster(n_clusters=7)
    """
    per_chunk = None if chunks is None else _checked_chunks(chunks)
    with progress_bar(progress, "open_argo"):
        choice = choose_profiles(paths)
        parameters = _parameters(choice)
        modes = {name: choice.mode(name) for name in parameters}
        dtypes = {name: parameter.dtype for name, parameter in parameters.items()}
        if per_chunk is None:
            arrays = _in_memory(choice, modes, dtypes)
        else:
            arrays = _in_chunks(choice, modes, dtypes, per_chunk)
    variables: dict[str, xr.Variable] = {}
    for name, parameter in parameters.items():
        variables |= _described(name, parameter, *arrays[name], modes[name])
    for name in ("position", "time"):
        flags = choice.profiles[f"{name}_qc"].copy()
        variables[f"{name}_qc"] = xr.Variable("profile", flags, _flag_attrs(name))
    coords = _coordinates(choice.profiles) | {"pressure": variables.pop("pressure")}
    attrs = {
        "Conventions": "CF-1.11",
        "featureType": "profile",
        "title": "Argo float profiles",
        "acknowledgement": CREDIT,
        "history": f"xocluster {__version__}: open_argo, {len(choice.files)} files",
    }
    return xr.Dataset(variables, coords, attrs)


def _checked_chunks(chunks: Chunks) -> ChunkSize:
    size: Any = chunks
    if isinstance(chunks, Mapping):
        keeps_levels = set(chunks) <= set(DIMS) and chunks.get("level", -1) == -1
        size = chunks.get("profile", "auto") if keeps_levels else None
    is_count = isinstance(size, Integral) and not isinstance(size, bool)
    if (is_count and (size > 0 or size == -1)) or (not is_count and size == "auto"):
        return size
    raise InputError(
        "chunks must be a number of profiles, 'auto', or either as in "
        f"{{'profile': 1000}}, not {chunks!r}."
    )


def _parameters(choice: ChosenProfiles) -> dict[str, Parameter]:
    """Every file's parameters, each in the widest type that it is stored in."""
    widest: dict[str, Parameter] = {}
    for file in choice.files:
        for name, parameter in file.parameters.items():
            known = widest.setdefault(name, parameter)
            if parameter.units.lower() != known.units.lower():
                raise InputError(
                    f"{file.version.path} gives {name} in {parameter.units!r}, and "
                    f"other files in {known.units!r}. Open them apart."
                )
            if parameter.dtype > known.dtype:
                widest[name] = parameter
    return widest


class FileRows(NamedTuple):
    """The profiles that one file gives to a batch."""

    version: FileVersion
    rows: np.ndarray  # in the file
    places: np.ndarray  # in the batch
    modes: dict[str, np.ndarray]  # of the parameters to read


class ProfileBatch:
    """Profiles that are read together.

    This is a plain object, so that dask does not traverse its list of files.
    """

    def __init__(
        self,
        choice: ChosenProfiles,
        span: slice,
        modes: Mapping[str, np.ndarray],
        dtypes: Mapping[str, str],
        n_levels: int,
    ) -> None:
        owners, rows = choice.owners[span], choice.profiles["row"][span]
        self.shape = (len(rows), n_levels)
        self.dtypes = dtypes
        self.files: list[FileRows] = []
        by_file = np.argsort(owners, kind="stable")
        for places in np.split(by_file, np.flatnonzero(np.diff(owners[by_file])) + 1):
            file = choice.files[owners[places[0]]]
            names = [name for name in dtypes if name in file.parameters]
            if file_modes := {name: modes[name][span][places] for name in names}:
                self.files.append(
                    FileRows(file.version, rows[places], places, file_modes)
                )

    def read(self) -> Arrays:
        """The parameters, padded where a file has fewer levels or lacks one."""
        arrays: Arrays = {}
        for version, rows, places, modes in counted(self.files, len(self.files)):
            for name, (values, flags) in read_values(version, rows, modes).items():
                if values.shape == self.shape:  # One file fills it, so skip the copy.
                    arrays[name] = values.astype(self.dtypes[name], copy=False), flags
                    continue
                if name not in arrays:
                    arrays[name] = self._blank(name)
                for whole, part in zip(arrays[name], (values, flags), strict=True):
                    whole[places, : part.shape[1]] = part
        return {name: arrays.get(name) or self._blank(name) for name in self.dtypes}

    def _blank(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        shape = self.shape
        return np.full(shape, np.nan, self.dtypes[name]), np.zeros(shape, "i1")


def _shape(choice: ChosenProfiles) -> tuple[int, int]:
    return len(choice.profiles), max(file.n_levels for file in choice.files)


def _in_memory(
    choice: ChosenProfiles, modes: Mapping[str, np.ndarray], dtypes: Mapping[str, str]
) -> Arrays:
    n_profiles, n_levels = _shape(choice)
    bytes_per_sample = sum(np.dtype(dtype).itemsize + 1 for dtype in dtypes.values())
    require_memory(
        n_profiles * n_levels * bytes_per_sample,
        f"{n_profiles:,} profiles of up to {n_levels:,} levels",
        "Pass chunks='auto', so that they stay lazy",
    )
    return ProfileBatch(choice, slice(None), modes, dtypes, n_levels).read()


def _in_chunks(
    choice: ChosenProfiles,
    modes: Mapping[str, np.ndarray],
    dtypes: Mapping[str, str],
    per_chunk: ChunkSize,
) -> Arrays:
    import dask.array
    from dask.base import tokenize

    _, n_levels = shape = _shape(choice)
    if isinstance(per_chunk, str):
        sizes: dict = dict(zip(DIMS, shape, strict=True))
        per_chunk = block_shape(sizes, ["level"])["profile"]
    chunks = dask.array.core.normalize_chunks((per_chunk, -1), shape)
    starts = np.cumsum((0, *chunks[0]))
    versions = repr([file.version for file in choice.files])
    token = tokenize(versions, choice.places, chunks)
    # Opening a file costs more than reading it. Every method needs the core
    # parameters, so one task reads them all.
    groups = [[name for name in dtypes if name in CORE]]
    groups += [[name] for name in dtypes if name not in CORE]
    arrays: Arrays = {}
    for group in groups:
        in_group = {name: dtypes[name] for name in group}
        task = f"open_argo-{group[0]}-{token}"
        reads = {
            (task, n): (
                ProfileBatch.read,
                ProfileBatch(choice, span, modes, in_group, n_levels),
            )
            for n, span in enumerate(map(slice, starts, starts[1:]))
        }
        for name in group:
            parts = []
            for place, dtype in enumerate((dtypes[name], "i1")):
                part = f"argo-{name}-{place}-{token}"
                graph = reads | {
                    (part, n, 0): (getitem, (getitem, (task, n), name), place)
                    for _, n in reads
                }
                meta = np.empty((0, 0), dtype)
                parts.append(dask.array.Array(graph, part, chunks, meta=meta))
            arrays[name] = parts[0], parts[1]
    return arrays


def _described(
    argo_name: str, parameter: Parameter, values: Any, flags: Any, mode: np.ndarray
) -> dict[str, xr.Variable]:
    """A parameter, its flags and its data mode as CF variables."""
    if quantity := QUANTITY_OF.get(argo_name):
        name, attrs = quantity.removeprefix("practical_"), QUANTITIES[quantity].attrs
    else:
        name = argo_name.lower()
        attrs = {"long_name": name} | {
            key: text
            for key in ("long_name", "standard_name", "units")
            if (text := getattr(parameter, key))
        }
    if name == "pressure":
        attrs |= {"axis": "Z", "positive": "down"}
    attrs |= {
        "ancillary_variables": f"{name}_qc",
        "comment": f"{argo_name}, or {argo_name}_ADJUSTED where the data mode is A or "
        f"D. Bad values are not masked: apply {name}_qc, as xocluster.resolve does.",
    }
    mode_attrs = {
        "long_name": f"data mode of {name}",
        "comment": "R: real time; A: real time, adjusted; D: delayed mode",
    }
    return {
        name: xr.Variable(DIMS, values, attrs),
        f"{name}_qc": xr.Variable(DIMS, flags, _flag_attrs(name)),
        f"{name}_data_mode": xr.Variable("profile", mode.astype("U1"), mode_attrs),
    }


def _flag_attrs(name: str) -> dict[str, Any]:
    return {
        "long_name": f"quality flag of {name}",
        "conventions": "Argo reference table 2",
        "flag_values": np.array(list(FLAGS), "i1"),
        "flag_meanings": " ".join(FLAGS.values()),
    }


def _coordinates(profiles: np.ndarray) -> dict[str, xr.Variable]:
    days = xr.Variable("profile", profiles["time"].copy(), {"units": TIME_UNITS})
    time = xr.decode_cf(xr.Dataset({"time": days})).variables["time"].values
    id_attrs = {
        "long_name": "profile identifier",
        "cf_role": "profile_id",
        "comment": "10000000 * platform_number + 100 * cycle_number, plus 1 on a "
        "descent, plus 2 for each earlier use of the cycle's number",
    }
    columns = {
        # A profile has the same identifier in every Dataset, so that results align.
        "profile": (cycle_keys(profiles) + 2 * profiles["repeat"], id_attrs),
        "platform_number": (
            profiles["platform_number"],
            {"long_name": "WMO number of the float"},
        ),
        "cycle_number": (profiles["cycle_number"], {"long_name": "cycle number"}),
        "direction": (
            np.where(profiles["is_descending"], "D", "A"),
            {"long_name": "direction", "comment": "A: ascending; D: descending"},
        ),
        "time": (time, QUANTITIES["time"].attrs),
        "latitude": (profiles["latitude"], QUANTITIES["latitude"].attrs),
        "longitude": (profiles["longitude"], QUANTITIES["longitude"].attrs),
    }
    coords = {
        name: xr.Variable("profile", np.ascontiguousarray(values), attrs)
        for name, (values, attrs) in columns.items()
    }
    coords["time"].encoding = {"units": TIME_UNITS, "dtype": "f8"}
    return coords
