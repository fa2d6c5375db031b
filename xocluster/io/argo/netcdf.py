"""Opening a NetCDF file safely: by one thread at a time, and only if it is whole."""

import inspect
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from xarray.backends import NetCDF4DataStore

from xocluster.errors import InputError

# Bytes. The library reads a header from memory in blocks, and fails if one of them
# reaches past the end.
PADDING = 65_536


@contextmanager
def opened(path: Path) -> Iterator[Any]:
    """The file, undecoded. Any fault while it is open is reported with its name."""
    lock = _xarrays_lock()
    try:
        with lock, _undecoded(path) as file:
            yield file
    except (InputError, MemoryError):
        raise
    except Exception as error:  # netCDF4 raises many kinds on a damaged file.
        raise InputError(
            f"Cannot read {path} as an Argo profile file: {error}. Obtain it again, "
            "or leave it out."
        ) from error


@cache
def _xarrays_lock() -> AbstractContextManager:
    """The lock that xarray holds in the NetCDF library, which is not thread-safe.

    It is the default of a public parameter. A store has it too, but only once its
    file is open, and older releases of xarray open that file without the lock.
    """
    return inspect.signature(NetCDF4DataStore).parameters["lock"].default


def _undecoded(path: Path, memory: bytes | None = None) -> Any:
    import netCDF4

    file = netCDF4.Dataset(path, memory=memory)
    file.set_auto_maskandscale(False)
    file.set_auto_chartostring(False)
    return file


def require_whole(path: Path, file: Any) -> None:
    """Refuse a classic file that was cut short, since its lost bytes read as zeros."""
    if file.disk_format != "NETCDF3":
        return  # HDF5 checks its length when it opens a file.
    if not file.variables:
        raise ValueError("it is cut short, or holds no variables")
    if _last_byte(file) == 0 and not _ends_in_a_stored_zero(path):
        raise ValueError(f"it is cut short, at {path.stat().st_size:,} bytes")


def _ends_in_a_stored_zero(path: Path) -> bool:
    """Whether the last byte is still zero when other bytes follow the file's end."""
    try:
        with _undecoded(path, path.read_bytes() + b"\xff" * PADDING) as padded:
            return _last_byte(padded) == 0
    except (OSError, RuntimeError):  # The last value lies beyond the padding too.
        return False


def _last_byte(file: Any) -> int:
    """The byte with which a classic file's values end.

    The format stores variables in their order, with the records after all the others.
    """
    unlimited = {name for name, dim in file.dimensions.items() if dim.isunlimited()}
    has_records = any(len(file.dimensions[name]) for name in unlimited)
    last = next(
        variable
        for variable in reversed(file.variables.values())
        if unlimited.isdisjoint(variable.dimensions) != has_records
    )
    big_endian = last.dtype.newbyteorder(">")
    return np.array(last[(-1,) * last.ndim], big_endian).tobytes()[-1]
