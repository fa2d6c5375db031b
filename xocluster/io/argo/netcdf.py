"""Opening a NetCDF file safely: by one thread at a time, and only if it is whole."""

import mmap
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from xarray.backends.netCDF4_ import NETCDF4_PYTHON_LOCK

from xocluster.errors import InputError

# The classic formats, with the layout of a variable's size and its offset.
CLASSIC = {b"CDF\x01": struct.Struct(">4xII"), b"CDF\x02": struct.Struct(">4xIQ")}
TYPE_BYTES = {1: 1, 2: 1, 3: 2, 4: 4, 5: 4, 6: 8}
ONE, TWO = struct.Struct(">I").unpack_from, struct.Struct(">II").unpack_from


@contextmanager
def opened(path: Path) -> Iterator[Any]:
    """The file, undecoded. Any fault while it is open is reported with its name."""
    import netCDF4

    try:
        # The C library is not thread-safe, and xarray's reads and writes use it too.
        with NETCDF4_PYTHON_LOCK, netCDF4.Dataset(path) as file:
            file.set_auto_maskandscale(False)
            file.set_auto_chartostring(False)
            yield file
    except (InputError, MemoryError):
        raise
    except Exception as error:  # netCDF4 raises many kinds on a damaged file
        raise InputError(
            f"Cannot read {path} as an Argo profile file: {error}. Obtain it again, "
            "or leave it out."
        ) from error


def require_whole(path: Path) -> None:
    """Refuse a classic file that was cut short, whose lost values would read as 0."""
    with (
        path.open("rb") as file,
        mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content,
    ):
        if content[:4] not in CLASSIC:
            return  # HDF5 checks its own length
        try:
            is_whole = len(content) >= _stated_length(content)
        except (struct.error, KeyError):
            is_whole = False
        if not is_whole:
            raise ValueError(f"it is cut short, at {len(content):,} bytes")


def _stated_length(header: mmap.mmap) -> int:
    """Where the data ends, by the header of the NetCDF classic format."""
    extent = CLASSIC[header[:4]]
    (n_records,), (n_dims,) = ONE(header, 4), ONE(header, 12)
    lengths: list[int] = []
    at = 16
    for _ in range(n_dims):
        at = _past_name(header, at) + 4
        lengths += ONE(header, at - 4)
    at = _past_attributes(header, at) + 8
    ends, records = [], []
    for _ in range(ONE(header, at - 4)[0]):
        at = _past_name(header, at)
        rank, first_dim = TWO(header, at)
        at = _past_attributes(header, at + 4 + 4 * rank)
        size, start = extent.unpack_from(header, at)
        at += extent.size
        if rank and not lengths[first_dim]:
            records.append((start, size))
        else:
            ends.append(start + size)
    # A lone record variable is stored unpadded, and no Argo file has just one.
    if len(records) > 1 and n_records:
        ends.append(min(records)[0] + n_records * sum(size for _, size in records))
    return max(ends, default=at)


def _past_name(header: mmap.mmap, at: int) -> int:
    return at + 4 + (ONE(header, at)[0] + 3 & -4)


def _past_attributes(header: mmap.mmap, at: int) -> int:
    at += 8
    for _ in range(ONE(header, at - 4)[0]):
        at = _past_name(header, at)
        kind, count = TWO(header, at)
        at += 8 + (count * TYPE_BYTES[kind] + 3 & -4)
    return at
