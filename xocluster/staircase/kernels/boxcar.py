"""Running means over pressure, for profiles laid end to end."""

import numpy as np

from xocluster.kernels.compiling import ZERO, kernel

# Lets a window end on a profile's last sample whatever the rounding, in dbar.
END_TOLERANCE = 1e-9


@kernel
def boxcar(
    pressure: np.ndarray,
    values: np.ndarray,
    offsets: np.ndarray,
    window: float,
    max_step: float,
) -> tuple[np.ndarray, np.ndarray]:
    """Each value's departure from the centred mean, and that mean's gradient.

    The mean is the exact integral of the profile, joined by straight lines, over
    `window`. Profile i is ``offsets[i]:offsets[i + 1]``, by rising pressure. Both
    results are NaN where the window passes an end or a step above `max_step`.
    """
    anomaly, gradient = np.empty(len(values)), np.empty(len(values))
    area = np.empty(len(values))
    for profile in range(len(offsets) - 1):
        first, end = offsets[profile], offsets[profile + 1]
        for last in range(first + 1, end + 1):
            if last == end or pressure[last] - pressure[last - 1] > max_step:
                run = slice(first, last)
                _smooth_run(
                    pressure[run],
                    values[run],
                    window,
                    area[run],
                    anomaly[run],
                    gradient[run],
                )
                first = last
    return anomaly, gradient


@kernel
def _smooth_run(
    pressure: np.ndarray,
    values: np.ndarray,
    window: float,
    area: np.ndarray,
    anomaly: np.ndarray,
    gradient: np.ndarray,
) -> None:
    # Integrating departures from the first value keeps a uniform profile exact.
    base = values[0]
    area[0] = 0.0
    for i in range(1, len(values)):
        height = (values[i] + values[i - 1]) / 2 - base
        area[i] = area[i - 1] + height * (pressure[i] - pressure[i - 1])
    above = below = ZERO
    for i in range(len(values)):
        top, bottom = pressure[i] - window / 2, pressure[i] + window / 2
        if top < pressure[0] - END_TOLERANCE or bottom > pressure[-1] + END_TOLERANCE:
            anomaly[i] = gradient[i] = np.nan
            continue
        above, top_value, top_area = _advance(pressure, values, area, above, top)
        below, bottom_value, bottom_area = _advance(
            pressure, values, area, below, bottom
        )
        anomaly[i] = values[i] - base - (bottom_area - top_area) / window
        gradient[i] = (bottom_value - top_value) / window


@kernel
def _advance(
    pressure: np.ndarray, values: np.ndarray, area: np.ndarray, i: int, level: float
) -> tuple[int, float, float]:
    """Move on from sample i to the last above `level`; the value and area there."""
    while i < len(values) - 2 and pressure[i + 1] <= level:
        i += 1
    past, step = level - pressure[i], pressure[i + 1] - pressure[i]
    value = values[i]
    if step > 0:
        value += (values[i + 1] - values[i]) * past / step
    return i, value, area[i] + ((values[i] + value) / 2 - values[0]) * past
