"""Optimum multiparameter analysis, a sample at a time, by Lawson and Hanson's method.

Their active set minimises xᵀGx − 2cᵀx for small G, under sign constraints. The factors
of the free columns grow by a row as each joins, and nothing is allocated while solving.

With Σf = 1 the residual is Σfᵢ w(Eᵢ − b) + Σδⱼ wRⱼ, which is homogeneous in the
unknowns. So a soft row of ones over f gives the exact answer once divided by Σf.
The unknowns are the fractions of the subtypes, and then the terms δ.
"""

from typing import NamedTuple

import numpy as np

from xocluster.kernels.compiling import ZERO, lean_kernel

# A pivot below this share of its diagonal marks a column that depends on others.
DEPENDENT = 1e-13
ROUNDING = 1e-15
# A column whose gradient is within this of zero may be able to join at no cost.
FREE_OF_COST = 1e-3
SAME_FIT = 1e-10  # the share of a pivot below which columns may depend on others
CLEARLY_APART = 1e-6  # and that above which they do not, tie-break or no
PULL = 1e-7  # towards one end of a fraction's range; too weak to spoil the fit
LEAST_RANGE = 1e-4
# Those limits suit this greatest weight on a tracer's spread. Others are scaled to it.
USUAL_WEIGHT = 24.0
# Below this share of that weight squared, rounding can beat the tie-break, and the
# answer would depend on where the search began.
FIRM_TIE_BREAK = 1e-9
# Terms that move one tracer alone are held back by this share of their own effect.
RESTRAINT = 1e-4
# What `_doubt` can say of a solution.
UNIQUE = 0
DOUBTFUL = 1
AMBIGUOUS = 2
# The places in `_Scratch.settings`.
SCALE = 0
BALANCE = 1
TIE_BREAK = 2
N_CONES = 3
MAY_GUESS = 4


class Workspace(NamedTuple):
    """A problem and its solution so far."""

    gram: np.ndarray
    target: np.ndarray  # c
    signs: np.ndarray  # +1 or −1 for each unknown; 0 holds it at zero
    x: np.ndarray
    free: np.ndarray  # the columns not held at zero, in the order that they joined
    lower: np.ndarray  # L of their LDLᵀ
    pivots: np.ndarray  # the reciprocals of D
    forward: np.ndarray  # L⁻¹c
    trial: np.ndarray
    gains: np.ndarray


def workspace(n_unknowns: int) -> Workspace:
    """Room to solve problems of this size."""
    square, line = (n_unknowns, n_unknowns), n_unknowns
    shapes = (square, line, line, line, line, square, line, line, line, line)
    arrays = [np.zeros(shape) for shape in shapes]
    arrays[4] = arrays[4].astype(np.uint32)
    return Workspace(*arrays)


@lean_kernel
def extend(w: Workspace, size: int, column: int, least: float) -> bool:
    """Make `column` the next free one, unless it depends on the `size` before it."""
    pivot, value = w.gram[column, column], w.target[column]
    for i in range(size):
        product = w.gram[column, w.free[i]]
        for j in range(i):
            product -= w.trial[j] * w.lower[i, j]
        w.trial[i] = product
        w.lower[size, i] = product * w.pivots[i]
        pivot -= product * w.lower[size, i]
        value -= w.lower[size, i] * w.forward[i]
    if not pivot > least * w.gram[column, column]:
        return False
    w.free[size], w.pivots[size], w.forward[size] = column, 1 / pivot, value
    return True


@lean_kernel
def solve(w: Workspace, size: int) -> int:
    """Go on from `size` free columns to the optimum; give their number there."""
    n = len(w.x)
    for i in range(size):
        if w.x[w.free[i]] * w.signs[w.free[i]] <= 0:  # its sign has been changed
            size = _descend(w, _drop(w, size, i))
            break
    for _ in range(6 * n):
        scale = 0.0
        for j in range(n):
            w.gains[j] = w.target[j]
        for i in range(size):
            column = w.free[i]
            value = w.x[column]
            scale += abs(value) * w.gram[column, column]
            for j in range(n):
                w.gains[j] -= w.gram[column, j] * value
        for j in range(n):
            w.gains[j] *= w.signs[j] if w.x[j] == 0 else 0.0
        while True:
            best, most = ZERO - 1, ROUNDING * scale
            for j in range(n):
                # Among equal gains, as at the start, the shortest column fits best.
                if w.gains[j] > most or (
                    w.gains[j] == most
                    and best >= 0
                    and w.gram[j, j] < w.gram[best, best]
                ):
                    best, most = j, w.gains[j]
            if best < 0:
                return size
            if extend(w, size, best, DEPENDENT) and w.forward[size] * w.signs[best] > 0:
                break
            w.gains[best] = 0.0
        size = _descend(w, size + 1)
    return size


@lean_kernel
def _descend(w: Workspace, size: int) -> int:
    """Move to the free columns' optimum, dropping those that reach zero on the way."""
    while True:
        step, blocking = 1.0, ZERO - 1
        for i in range(size - 1, -1, -1):
            value = w.forward[i] * w.pivots[i]
            for j in range(i + 1, size):
                value -= w.lower[j, i] * w.trial[j]
            w.trial[i], now = value, w.x[w.free[i]]
            if value * w.signs[w.free[i]] <= 0 and now / (now - value) <= step:
                step, blocking = now / (now - value), i
        for i in range(size):
            w.x[w.free[i]] += step * (w.trial[i] - w.x[w.free[i]])
        if blocking < 0:
            return size
        size = _drop(w, size, blocking)


@lean_kernel
def _drop(w: Workspace, size: int, first: int) -> int:
    """Hold the free column `first` at zero, and any later one of the wrong sign."""
    w.x[w.free[first]], kept = 0.0, first
    for i in range(first + 1, size):
        column = w.free[i]
        if w.x[column] * w.signs[column] >= 0 and extend(w, kept, column, DEPENDENT):
            kept += 1
        else:
            w.x[column] = 0.0
    return kept


class Problem(NamedTuple):
    """What all the samples share, with a table for each choice of end members."""

    end_members: np.ndarray  # on (table, subtype, tracer), less the table's mean
    is_present: np.ndarray  # on (table, subtype)
    spreads: np.ndarray  # on (table, tracer): among the end members
    scales: np.ndarray  # of each tracer's residual, whatever the end members
    weights: np.ndarray  # on (table, tracer): of a residual in its own units
    masses: np.ndarray  # each subtype's
    ratios: np.ndarray  # on (term, tracer)
    cones: np.ndarray  # on (cone, unknown): the signs to try
    n_positive: int  # how many cones come first, with all their terms positive
    mass_weight: float  # 0 for exact balance
    tie_break: float
    is_scaled: bool  # whether the weights may be of any size
    restrains: bool  # whether terms that move one tracer alone are positive and least


class Inputs(NamedTuple):
    """A row for each sample. The last three may be empty."""

    tracers: np.ndarray  # less their table's mean; NaN has no weight
    tables: np.ndarray
    factors: np.ndarray  # of the weights
    penalties: np.ndarray  # of the masses, which each of their subtypes bears
    # Unknowns near the answer. With these, the unknowns are all that is worked out.
    guesses: np.ndarray


class Answers(NamedTuple):
    """A row for each sample."""

    unknowns: np.ndarray
    residual: np.ndarray
    misfit: np.ndarray
    departure: np.ndarray  # the RMS residual in spreads, or the worst one in scales
    ambiguous: np.ndarray
    bounds: np.ndarray  # on (sample, end, mass); NaN where nothing can move


class _Scratch(NamedTuple):
    weights: np.ndarray  # scaled
    settings: np.ndarray
    columns: np.ndarray  # weighted, on (tracer, unknown)
    products: np.ndarray  # of the columns with one another
    plain: np.ndarray  # the Gram matrix without the tie-break
    mass: np.ndarray  # of each unknown; −1 for a term
    is_mass: np.ndarray
    allowed: np.ndarray
    overlaps: np.ndarray  # of the columns with the sample
    optimum: np.ndarray
    probe: np.ndarray


def solve_samples(problem: Problem, inputs: Inputs, with_bounds: bool) -> Answers:
    """Solve each sample."""
    # Any other memory layout would compile the whole solver again.
    inputs = Inputs(*map(np.ascontiguousarray, inputs))
    n_rows, n_tracers = inputs.tracers.shape
    mass = np.r_[problem.masses, np.full(len(problem.ratios), -1)]
    n = len(mass)
    answers = Answers(
        np.empty((n_rows, n)),
        np.empty((n_rows, n_tracers)),
        np.empty(n_rows),
        np.empty(n_rows),
        np.empty(n_rows, dtype=bool),
        np.full((n_rows * with_bounds, 2, mass.max() + 1), np.nan),
    )
    shapes = (n_tracers, 5, (n_tracers, n), (n, n), (n, n))
    arrays = [*map(np.empty, shapes), mass, 1.0 * (mass >= 0), *np.ones((4, n))]
    _solve_samples(problem, inputs, workspace(n), _Scratch(*arrays), answers)
    return answers


@lean_kernel
def _solve_samples(
    problem: Problem, inputs: Inputs, w: Workspace, s: _Scratch, answers: Answers
) -> None:
    n_types, n = len(problem.masses), len(w.x)
    n_masses, bounds = answers.bounds.shape[2], answers.bounds
    for row in range(len(inputs.tracers)):
        if (
            not row
            or len(inputs.factors)
            or inputs.tables[row] != inputs.tables[row - 1]
        ):
            _weigh(problem, inputs, row, s)
        _set_up(inputs.tracers[row], s, w)
        _penalise(problem, inputs, row, s, w)
        is_restrained = problem.restrains and _moves_one(
            inputs.tracers[row], n_types, s
        )
        s.settings[N_CONES] = (
            problem.n_positive if is_restrained else len(problem.cones)
        )
        for i in range(n_types, n if is_restrained else 0):
            w.gram[i, i] *= 1 + RESTRAINT
        for i in range(n):
            s.optimum[i] = inputs.guesses[row, i] if s.settings[MAY_GUESS] else 0.0
        is_apart = _optimum(problem, w, s, s.optimum)
        total = _total(s, s.optimum)
        for i in range(n):
            answers.unknowns[row, i] = s.optimum[i] / total
        if len(inputs.guesses):
            continue
        _measure(problem, inputs, row, s, answers)
        doubt = DOUBTFUL if is_restrained else _doubt(w, s, n_types, total, is_apart)
        # Subtypes can trade places while their sums stay as they are.
        answers.ambiguous[row] = doubt == AMBIGUOUS and n_types == n_masses
        if doubt == UNIQUE or (answers.ambiguous[row] and not len(bounds)):
            continue
        for mass in range(n_masses):
            share = _share(s, s.optimum, mass)
            for end in range(0 if len(bounds) else 1, 2):
                _pull(s, w, mass, 3.0 * end - 1.0)
                for i in range(n):
                    s.probe[i] = 0.0
                _optimum(problem, w, s, s.probe)
                extreme = _share(s, s.probe, mass)
                answers.ambiguous[row] |= abs(extreme - share) > LEAST_RANGE
                if len(bounds):
                    bounds[row, end, mass] = extreme
            if answers.ambiguous[row] and not len(bounds):
                break


@lean_kernel
def _total(s: _Scratch, x: np.ndarray) -> float:
    """What the unknowns are divided by."""
    total = 0.0
    for i in range(len(x)):
        total += x[i] * s.is_mass[i]
    return 1.0 if s.settings[BALANCE] else total


@lean_kernel
def _share(s: _Scratch, x: np.ndarray, mass: int) -> float:
    share = 0.0
    for i in range(len(x)):
        share += x[i] * (s.mass[i] == mass)
    return share / _total(s, x)


@lean_kernel
def _weigh(problem: Problem, inputs: Inputs, row: int, s: _Scratch) -> None:
    """The weighted columns of a sample's table, and their products."""
    table, n_types, n = inputs.tables[row], len(problem.masses), len(s.mass)
    greatest = 0.0
    for k in range(len(s.weights)):
        factor = inputs.factors[row, k] if len(inputs.factors) else 1.0
        s.weights[k] = problem.weights[table, k] * factor
        greatest = max(greatest, s.weights[k] * problem.spreads[table, k])
    scale = greatest / USUAL_WEIGHT if problem.is_scaled and greatest else 1.0
    s.settings[SCALE], s.settings[BALANCE] = scale, problem.mass_weight / scale
    s.settings[TIE_BREAK] = problem.tie_break / max(scale, 1.0) ** 2
    is_firm = s.settings[TIE_BREAK] > FIRM_TIE_BREAK * (greatest / scale) ** 2
    s.settings[MAY_GUESS] = is_firm and len(inputs.guesses) > 0
    for k in range(len(s.weights)):
        s.weights[k] /= scale
        for i in range(n_types):
            s.columns[k, i] = s.weights[k] * problem.end_members[table, i, k]
        for i in range(n_types, n):
            s.columns[k, i] = s.weights[k] * problem.ratios[i - n_types, k]
    for i in range(n):
        for j in range(n):
            product = 0.0
            for k in range(len(s.weights)):
                product += s.columns[k, i] * s.columns[k, j]
            s.products[i, j] = product


@lean_kernel
def _penalise(
    problem: Problem, inputs: Inputs, row: int, s: _Scratch, w: Workspace
) -> None:
    """Rule out the absent masses, and add the penalties and the tie-break."""
    for i in range(len(problem.masses)):
        penalty = inputs.penalties[row, s.mass[i]] if len(inputs.penalties) else 0.0
        s.allowed[i] = problem.is_present[inputs.tables[row], i]
        s.plain[i, i] += (penalty / s.settings[SCALE]) ** 2 if s.allowed[i] else 0.0
        w.gram[i, i] = s.plain[i, i] + s.settings[TIE_BREAK]


@lean_kernel
def _moves_one(sample: np.ndarray, n_types: int, s: _Scratch) -> bool:
    """Whether the terms touch only one of the tracers that the sample has."""
    n_touched = 0
    for k in range(len(sample) if n_types < len(s.mass) else 0):
        n_touched += s.columns[k, n_types] != 0 and not np.isnan(sample[k])
    return n_touched == 1


@lean_kernel
def _measure(
    problem: Problem, inputs: Inputs, row: int, s: _Scratch, answers: Answers
) -> None:
    """The residuals of a solution, and their weighted sums."""
    table, n_types, x = inputs.tables[row], len(problem.masses), answers.unknowns[row]
    misfit = reach = excess = worst = 0.0
    for k in range(len(s.weights)):
        residual = -inputs.tracers[row, k]
        for i in range(n_types):
            residual += x[i] * problem.end_members[table, i, k]
        for i in range(n_types, len(x)):
            residual += x[i] * problem.ratios[i - n_types, k]
        answers.residual[row, k] = residual
        if not np.isnan(residual):
            misfit += (s.weights[k] * residual) ** 2
            reach += (s.weights[k] * problem.spreads[table, k]) ** 2
            worst = max(worst, (s.weights[k] > 0) * abs(residual) / problem.scales[k])
    for i in range(n_types):
        excess += x[i]
    misfit += (s.settings[BALANCE] * (excess - 1)) ** 2
    answers.misfit[row] = misfit * s.settings[SCALE] ** 2
    answers.departure[row] = max(np.sqrt(misfit / reach), worst)


@lean_kernel
def _set_up(sample: np.ndarray, s: _Scratch, w: Workspace) -> None:
    """The normal equations. Taking the sample from each mass is a rank-two change."""
    n, is_exact = len(w.x), s.settings[BALANCE] == 0
    balance, length = 1.0 if is_exact else s.settings[BALANCE] ** 2, 0.0
    for i in range(n):
        s.overlaps[i] = 0.0
    for k in range(len(sample)):
        value = 0.0 if np.isnan(sample[k]) else sample[k] * s.weights[k]
        length += value * value
        for i in range(n):
            s.overlaps[i] += s.columns[k, i] * value
    for i in range(n):
        w.target[i] = balance * s.is_mass[i] + (0.0 if is_exact else s.overlaps[i])
        half = (balance + is_exact * length) / 2 * s.is_mass[i]
        s.overlaps[i] = half - is_exact * s.overlaps[i]
    for i in range(n):
        overlap, is_mass = s.overlaps[i], s.is_mass[i]
        for j in range(n):
            change = overlap * s.is_mass[j] + is_mass * s.overlaps[j]
            w.gram[i, j] = s.plain[i, j] = s.products[i, j] + change
    for k in range(len(sample)):
        for i in range(n if np.isnan(sample[k]) else 0):
            for j in range(n):
                s.plain[i, j] -= s.columns[k, i] * s.columns[k, j]
                w.gram[i, j] = s.plain[i, j]


@lean_kernel
def _optimum(problem: Problem, w: Workspace, s: _Scratch, best: np.ndarray) -> bool:
    """Go from `best` to the best of the cones; say if its columns are clearly apart."""
    n, most, size, is_apart = len(best), -np.inf, ZERO, False
    for i in range(n):
        is_free = best[i] * s.allowed[i] * problem.cones[0, i] > 0 and extend(
            w, size, i, DEPENDENT
        )
        w.x[i], size = best[i] * is_free, size + is_free
    for cone in range(int(s.settings[N_CONES])):
        for i in range(n):
            w.signs[i] = s.allowed[i] * problem.cones[cone, i]
        size = solve(w, size if cone else _descend(w, size))
        gain, is_bound = 0.0, False
        for i in range(n):
            gain += w.target[i] * w.x[i]
            is_bound |= w.x[i] == 0 and problem.cones[-1, i] < 0
        if gain > most:
            most, is_apart = gain, True
            for i in range(n):
                best[i] = w.x[i]
            for i in range(size):
                share = 1 / (w.pivots[i] * w.gram[w.free[i], w.free[i]])
                is_apart &= (
                    share > CLEARLY_APART
                    and w.pivots[i] * s.settings[TIE_BREAK] < FREE_OF_COST
                )
        if not is_bound:
            break  # no sign binds that may change, so this is the best of all cones
    return is_apart


@lean_kernel
def _doubt(
    w: Workspace, s: _Scratch, n_types: int, total: float, is_apart: bool
) -> int:
    """Whether the fractions are unique, as far as can be told without a search.

    They can move only along columns that cost nothing and depend on one another.
    """
    x, n = s.optimum, len(w.x)
    for j in range(n):
        w.gains[j], w.gram[j, j] = w.target[j], s.plain[j, j]
    for i in range(n):
        for j in range(n if x[i] else 0):
            w.gains[j] -= s.plain[i, j] * x[i]
    for j in range(n):
        w.gains[j] = (
            not x[j] and s.allowed[j] and abs(w.gains[j]) <= FREE_OF_COST * total
        )
        is_apart &= not w.gains[j]
    size, doubt = ZERO, UNIQUE
    for turn in range(0 if is_apart else 2 * n):
        column = n - 1 - turn % n  # the terms first; those in use, then the others
        if not (x[column] if turn < n else w.gains[column]):
            continue
        if extend(w, size, column, SAME_FIT):
            size += 1
        elif column < n_types or turn >= n:
            is_certain = column < n_types and size > len(s.columns)
            if is_certain and _reach(w, size, n_types, x) > LEAST_RANGE * total:
                return AMBIGUOUS
            doubt = DOUBTFUL
    return doubt


@lean_kernel
def _reach(w: Workspace, size: int, n_types: int, x: np.ndarray) -> float:
    """How far a fraction moves as the column just refused replaces the others."""
    step, fastest = np.inf, 1.0
    for i in range(size - 1, -1, -1):
        rate = w.lower[size, i]
        for j in range(i + 1, size):
            rate -= w.lower[j, i] * w.trial[j]
        w.trial[i], other = rate, w.free[i]
        if rate * x[other] > 0 or (x[other] == 0 and abs(rate) > SAME_FIT):
            step = min(step, x[other] / rate)
        if other < n_types:
            fastest = max(fastest, abs(rate))
    return step * fastest


@lean_kernel
def _pull(s: _Scratch, w: Workspace, mass: int, to: float) -> None:
    """Set the problem with a slight preference for ``f[mass] = to``."""
    for i in range(len(w.x)):
        excess = (s.mass[i] == mass) - to * s.is_mass[i]
        for j in range(len(w.x)):
            pull = excess * ((s.mass[j] == mass) - to * s.is_mass[j])
            w.gram[i, j] = s.plain[i, j] + PULL * pull
