"""Published clustering methods for oceanography, as xarray accessors.

Importing the package adds ``.staircase``, ``.signature``, ``.watermass``, ``.otse``
and ``.r14c`` to every ``xarray.Dataset``.
"""

from xocluster import otse, r14c, samples, signature, staircase, watermass
from xocluster.errors import DataWarning, InputError
from xocluster.io import open_argo, open_itp, open_table, read_curve, write_curve
from xocluster.options import set_options
from xocluster.r14c.calibration import calibrate
from xocluster.r14c.local_offsets import delta_r
from xocluster.results import match_labels, resolve
from xocluster.version import __version__

__all__ = [
    "DataWarning",
    "InputError",
    "__version__",
    "calibrate",
    "delta_r",
    "match_labels",
    "open_argo",
    "open_itp",
    "open_table",
    "otse",
    "r14c",
    "read_curve",
    "resolve",
    "samples",
    "set_options",
    "signature",
    "staircase",
    "watermass",
    "write_curve",
]
