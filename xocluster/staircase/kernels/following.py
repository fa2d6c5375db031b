"""Following layers through a sequence of casts, by lining each cast up with them.

Steps are the rows of one table, cast by cast and by rising salinity. A layer bears the
number of the step that began it, and is that row in a copy of the table, which changes
as the layer does. `known` lists the layers that are being followed, by salinity.
"""

import numpy as np

from xocluster.kernels.compiling import kernel, lean_kernel
from xocluster.staircase.kernels.likeness import Likeness

# A step's jumps are those to the steps beside it, and are the units of its changes.
COLUMNS = (
    *("salinity", "temperature", "log_thickness", "salinity_jump", "temperature_jump"),
    "is_linked",
)
SALINITY, TEMPERATURE, LOG_THICKNESS, JUMP, TEMPERATURE_JUMP, IS_LINKED = range(6)
N_FOLLOWED = 5  # the first columns, which change as a layer is followed
N_SHARED = 3  # of those, the ones in which it also moves with its neighbours
# The casts that held a layer; those that had a staircase across its salinity; and the
# steps in a row that were its own on an earlier pass, and now have no layer.
N_COUNTS = 3
HELD, PASSED, MISSED = range(N_COUNTS)
NONE = -1


@kernel
def follow(
    steps: np.ndarray,
    starts: np.ndarray,
    layers: np.ndarray,
    counts: np.ndarray,
    order: np.ndarray,
    known: np.ndarray,
    like: Likeness,
    numbers: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Go through the casts in `order`, changing the `layers` and their `counts`.

    Cast c has the steps ``starts[c]:starts[c + 1]``. A step that is paired with no
    layer begins the one that `numbers` gives it, or brings that back if it has strayed.

    Returns each step's layer, its shift, and the layers known at the end. The shift is
    how far the other steps say that its salinity has moved since the first cast.
    """
    layer, shifts = np.full(len(steps), NONE), np.zeros(len(steps))
    changes, shared = np.zeros((len(steps), N_FOLLOWED)), np.zeros(N_FOLLOWED)
    # `known` becomes the start of this, and new layers are added after it.
    grown, drift = np.empty(len(known) + len(steps), np.int64), 0.0
    for n in range(len(known)):
        grown[n] = known[n]
    for cast in order:
        first, end = starts[cast], starts[cast + 1]
        own, found, change = steps[first:end], layer[first:end], changes[first:end]
        trust = 1.0
        if len(known):
            fit, n_judged = _line_up(own, layers, counts, known, like, found)
            if fit <= _least_fit(own, like):
                found[:] = NONE
                continue
            if fit < like.good_fit * n_judged:
                trust = max(fit, 0.0) / (like.good_fit * n_judged)
        moved = _move(own, found, change, layers, counts, known, like, shared, trust)
        n = len(known)
        for i in range(len(own)):
            # A step is left out of its own expectation, and a change of 0 stands in.
            total = _share(own, found, change, own[i], like, i, shared)
            shifts[first + i] = drift + shared[SALINITY] * total / (total + 1)
            j = numbers[first + i]
            if j == NONE:
                continue
            if found[i] != NONE:
                counts[j, MISSED] = 0
                continue
            counts[j, MISSED] += 1
            is_new = not _holds(known, j)
            if is_new:
                counts[j, HELD], counts[j, PASSED], grown[n], n = 1, 1, j, n + 1
            is_due = is_new | (counts[j, MISSED] > like.most_missed)
            if is_due and not _holds(found, j):
                found[i], counts[j, MISSED] = j, 0
                for k in range(N_FOLLOWED):
                    change[i, k] = shared[k]
                    layers[j, k] = own[i, k] - (1 - like.shared_gain) * shared[k]
        _sort(grown[:n], layers)
        known, drift = grown[: _prune(grown[:n], layers, counts, like)], drift + moved
    return layer, shifts, known


@lean_kernel
def _holds(layers: np.ndarray, layer: int) -> bool:
    """A loop, since NumPy's ``any`` takes longer to compile."""
    n_same = 0
    for each in layers:
        n_same += each == layer
    return n_same > 0


@lean_kernel
def _least_fit(steps: np.ndarray, like: Likeness) -> float:
    """The log odds that a cast must pass, which are more if it has more to show.

    Thin steps come and go, so steps are counted by their shares of the thickness.
    """
    total = squares = 0.0
    for log_thickness in steps[:, LOG_THICKNESS]:
        total += np.exp(log_thickness)
        squares += np.exp(2 * log_thickness)
    asked = like.fit_per_step * (total**2 / squares - like.few_steps)
    return max(like.least_fit, min(asked, like.sure_fit))


@lean_kernel
def _move(
    steps: np.ndarray,
    found: np.ndarray,
    changes: np.ndarray,
    layers: np.ndarray,
    counts: np.ndarray,
    known: np.ndarray,
    like: Likeness,
    shared: np.ndarray,
    trust: float,
) -> float:
    """Fill `changes`, and move every layer, seen or not, toward what a cast shows.

    Returns the mean move in salinity that they share.
    """
    for i in range(len(steps)):
        if found[i] != NONE:
            for k in range(N_FOLLOWED):
                changes[i, k] = steps[i, k] - layers[found[i], k]
    moved = 0.0
    for j in known:
        _share(steps, found, changes, layers[j], like, NONE, shared)
        salinity, is_passed = layers[j, SALINITY] + shared[SALINITY], False
        for i in range(len(steps)):
            if found[i] == j:
                counts[j, HELD] += 1
                gain = max(like.own_gain, 1 / counts[j, HELD])
                for k in range(N_FOLLOWED):
                    layers[j, k] += trust * gain * (changes[i, k] - shared[k])
                is_passed = True
                break
            if steps[i, SALINITY] <= salinity:
                is_passed = steps[i, IS_LINKED] > 0
        counts[j, PASSED] += is_passed
        for k in range(N_SHARED):
            layers[j, k] += trust * like.shared_gain * shared[k]
        moved += trust * like.shared_gain * shared[SALINITY] / len(known)
    return moved


@lean_kernel
def _share(
    steps: np.ndarray,
    found: np.ndarray,
    changes: np.ndarray,
    at: np.ndarray,
    like: Likeness,
    without: int,
    shared: np.ndarray,
) -> float:
    """Fill `shared` with the mean change of the steps near `at`; give their weight."""
    total, salting, warming, thickening = 1e-300, 0.0, 0.0, 0.0
    scale = 1 / (like.sharing * at[JUMP])
    for i in range(len(steps)):
        if found[i] != NONE and i != without:
            weight = 1 / (1 + ((steps[i, SALINITY] - at[SALINITY]) * scale) ** 2) ** 2
            total += weight
            salting += weight * changes[i, SALINITY]
            warming += weight * changes[i, TEMPERATURE]
            thickening += weight * changes[i, LOG_THICKNESS]
    shared[SALINITY], shared[TEMPERATURE] = salting / total, warming / total
    shared[LOG_THICKNESS] = thickening / total
    return total


@lean_kernel
def _sort(known: np.ndarray, layers: np.ndarray) -> None:
    """Put the layers in order of salinity, by insertion, since few are out of place."""
    for end in range(1, len(known)):
        k = end
        while k and layers[known[k], SALINITY] < layers[known[k - 1], SALINITY]:
            known[k], known[k - 1] = known[k - 1], known[k]
            k -= 1


@lean_kernel
def _prune(
    known: np.ndarray, layers: np.ndarray, counts: np.ndarray, like: Likeness
) -> int:
    """Take out the rare layers, and the rarer of two that meet. Count the rest."""
    n = 0
    for j in known:
        if counts[j, HELD] < like.rarest * counts[j, PASSED]:
            continue
        last = known[max(n - 1, 0)]
        closest = like.closest * min(layers[j, JUMP], layers[last, JUMP])
        if not n or layers[j, SALINITY] - layers[last, SALINITY] > closest:
            known[n], n = j, n + 1
        elif counts[j, HELD] > counts[last, HELD]:
            known[n - 1] = j
    return n


@kernel
def _line_up(
    steps: np.ndarray,
    layers: np.ndarray,
    counts: np.ndarray,
    known: np.ndarray,
    like: Likeness,
    found: np.ndarray,
) -> tuple[float, int]:
    """Fill `found` with the likeliest layers of a cast's steps.

    Steps and layers pair off in order. Each pair n extends the best chain of earlier
    pairs, whose last is q. A chain carries a Kalman filter's estimate of the offset in
    salinity that its pairs share, and its score is its log odds against stray steps.

    Returns the log odds that the cast holds the layers, and the steps within reach.
    """
    room = len(steps) * len(known)
    step, place, before = np.empty((3, room), np.int64)
    score, offset, variance, warming = np.empty((4, room))
    odds = np.empty(len(known))
    n, best, n_judged = 0, NONE, 0
    for i in range(len(steps)):
        n_judged += _odds(steps[i], layers, counts, known, like, odds)
        jump = steps[i, JUMP]
        noise, unknown = (like.scatter * jump) ** 2, (like.offset * jump) ** 2
        for k in range(len(known)):
            if odds[k] == 0:
                continue
            change = steps[i, SALINITY] - layers[known[k], SALINITY]
            warming[n] = steps[i, TEMPERATURE] - layers[known[k], TEMPERATURE]
            most = np.log(odds[k] / np.sqrt(2 * np.pi * noise)) + like.warming_worth
            step[n], place[n], score[n] = i, k, -np.inf
            for q in range(n - 1, NONE - 1, -1):
                so_far = 0.0 if q == NONE else score[q]
                if so_far + most <= score[n]:
                    continue
                guess, spread, warmer = 0.0, unknown, warming[n]
                if q != NONE:
                    if step[q] == i or place[q] >= k:
                        continue
                    apart = steps[i, SALINITY] - steps[step[q], SALINITY]
                    spread = min(variance[q] + like.bend**2 * jump * apart, unknown)
                    guess, warmer = offset[q], (warmer - warming[q]) / like.warming
                warmer /= steps[i, TEMPERATURE_JUMP]
                gain = most - like.warming_worth * 2 * warmer**2 / (1 + warmer**2)
                gain -= np.log1p(spread / noise) / 2
                gain -= (change - guess) ** 2 / (spread + noise) / 2
                if so_far + gain > score[n] and (gain > 0 or q == NONE):
                    weight = spread / (spread + noise)
                    score[n], before[n] = so_far + gain, q
                    offset[n] = guess + weight * (change - guess)
                    variance[n] = spread * (1 - weight)
            best = n if best == NONE or score[n] > score[best] else best
            n += 1
    fit = -np.inf if best == NONE else score[best] + n_judged * np.log(like.stray)
    while best != NONE:
        found[step[best]], best = known[place[best]], before[best]
    return fit, n_judged


@lean_kernel
def _odds(
    step: np.ndarray,
    layers: np.ndarray,
    counts: np.ndarray,
    known: np.ndarray,
    like: Likeness,
    odds: np.ndarray,
) -> bool:
    """Fill `odds` with those of each layer against a stray step, salinity aside.

    Returns whether any layer is within reach.
    """
    width = like.around * step[JUMP]
    chance, is_reached = 1e-300, False
    for k in range(len(known)):
        j, odds[k] = known[k], 0.0
        apart = abs(step[SALINITY] - layers[j, SALINITY])
        warming = abs(step[TEMPERATURE] - layers[j, TEMPERATURE])
        if apart < width and warming < like.other_water * step[TEMPERATURE_JUMP]:
            thicker = (step[LOG_THICKNESS] - layers[j, LOG_THICKNESS]) / like.thickness
            weight = counts[j, HELD] / counts[j, PASSED] / (1 + thicker**2)
            chance += weight * (1 - apart / width) / width
            if apart < like.reach * step[JUMP]:
                odds[k], is_reached = weight, True
    scale = (1 - like.stray) / like.stray / chance
    for k in range(len(known)):
        odds[k] *= scale
    return is_reached
