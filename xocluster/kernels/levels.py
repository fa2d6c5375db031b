"""Many profiles put on common levels."""

import numpy as np

from xocluster.kernels.compiling import kernel


@kernel
def on_levels(
    depth: np.ndarray,
    values: np.ndarray,
    offsets: np.ndarray,
    levels: np.ndarray,
    reach: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Sorted profiles on (level, profile), and the sample that is nearest to each.

    A level is NaN beyond a profile's ends, and between samples over its `reach` apart.
    """
    result = np.full((len(levels), len(offsets) - 1), np.nan)
    nearest = np.zeros(result.shape, np.int64)
    for profile in range(len(offsets) - 1):
        first = lower = offsets[profile]
        for k, z in enumerate(levels):
            while lower < offsets[profile + 1] and depth[lower] < z:
                lower += 1
            if lower == offsets[profile + 1] or (lower == first and depth[lower] > z):
                continue
            upper = lower - (depth[lower] > z)
            span = depth[lower] - depth[upper]
            if span <= reach[k]:
                share = (z - depth[upper]) / span if span else 0.0
                change = share * (values[lower] - values[upper])
                result[k, profile] = values[upper] + change
                nearest[k, profile] = lower if share > 0.5 else upper
    return result, nearest
