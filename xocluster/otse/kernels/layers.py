"""The separate layers that one structure has in each column."""

import numpy as np

from xocluster.kernels.compiling import kernel

# Water is no part of a layer if its gradient is under this share of the strongest both
# above and below it, as that of mode water is.
TROUGH = 0.75
LONGEST_GAP = 20.0  # m; fine structure leaves shorter ones within a layer


@kernel
def layer_maps(
    inside: np.ndarray,
    gradient: np.ndarray,
    depth: np.ndarray,
    strongest: bool,
    wanted: int,
) -> np.ndarray:
    """A layer's top, bottom, thickness, core depth and core strength; and the layers.

    The layer is the `strongest`, or without a gradient the thickest; or else the one
    `wanted`, counted as Python does.
    """
    maps = np.full((6, *inside.shape[1:]), np.nan)
    layers, below = np.empty((len(inside), 5)), np.empty(len(inside))
    for j, i in np.ndindex(inside.shape[1:]):
        n = _layers(inside[:, j, i], gradient[:, j, i], depth[:, j, i], below, layers)
        maps[5, j, i], chosen = n, wanted + n * (wanted < 0)
        for other in range(1, n if strongest else 0):
            if (layers[other, 4], layers[other, 2]) > (
                layers[chosen, 4],
                layers[chosen, 2],
            ):
                chosen = other
        if 0 <= chosen < n:
            # A loop, since assigning a slice takes seconds to compile.
            for known in range(3 if layers[chosen, 4] < 0 else 5):
                maps[known, j, i] = layers[chosen, known]
    return maps


@kernel
def _layers(
    inside: np.ndarray,
    gradient: np.ndarray,
    depth: np.ndarray,
    below: np.ndarray,
    layers: np.ndarray,
) -> int:
    """Fill a row of `layers` for each, with a strength of −1 if it has no gradient."""
    peak = 0.0
    for k in range(len(inside) - 1, -1, -1):
        if inside[k] and abs(gradient[k]) > peak:
            peak = abs(gradient[k])
        below[k] = peak
    n, last, above = 0, 0, 0.0
    for k in range(len(inside)):
        strength = abs(gradient[k])
        if not inside[k] or strength < TROUGH * min(above, below[k]):
            continue
        if not n or (k > last + 1 and depth[k] - depth[last] > LONGEST_GAP):
            layers[n, 0], layers[n, 4] = depth[k], -1
            n += 1
        own, last = layers[n - 1], k
        own[1], own[2] = depth[k], depth[k] - own[0]
        if strength > own[4]:
            own[3], own[4], above = depth[k], strength, max(above, strength)
    return n
