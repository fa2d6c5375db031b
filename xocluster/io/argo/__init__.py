"""Argo's profile files as one CF Dataset.

choice.py   which files to open, and from which of them to take each cycle
files.py    one file: its primary profiles, data modes, values and flags
netcdf.py   opening a file by one thread at a time, and refusing one that is cut short
reader.py   `open_argo`, which joins the values at once or in dask chunks
"""

from xocluster.io.argo.reader import open_argo

__all__ = ["open_argo"]
