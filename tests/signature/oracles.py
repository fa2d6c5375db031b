"""Uneven profiles, and what the method should make of them, worked out plainly."""

import re
from itertools import product

import numpy as np
import xarray as xr
from scipy.integrate import trapezoid
from scipy.optimize import linear_sum_assignment
from scipy.special import logsumexp
from scipy.stats import multivariate_normal
from sklearn.decomposition import PCA
from sklearn.metrics import confusion_matrix

ORIGIN = {"P": 0, "S": 35, "T": 0}
UNIT = {"P": 2000, "S": 2, "T": 20}
VARIABLES = {"P": "pressure", "S": "salinity", "T": "temperature"}


def floats(counts=(70, 30, 50), *, spread=1.0, n_short=4, seed=0):
    """Shuffled profiles, each on its own levels, with `counts` in each regime.

    The regimes are apart at `spread=1` and overlap at 9. `truth` numbers them from
    warm to cold over the whole column, which is not their order at the surface,
    nor by the plain mean of the standard levels. It is −2 for short profiles.
    """
    random = np.random.default_rng(seed)
    truth = random.permutation(np.repeat(np.arange(len(counts)), counts))
    n = len(truth)
    centres = np.array([[15, 4.5, 900, 34.2], [29, 2.5, 220, 36.3], [7, 1, 500, 35.1]])
    noise = spread * random.normal(size=(n, 4)) * [0.7, 0.2, 15, 0.12]
    drawn = np.clip(centres[truth] + noise, [-1, -1, 50, 30], [35, 35, 2000, 40])
    warm, cold, width, fresh = drawn.T[:, :, None]
    pressure = (
        2 + 2000 * ((np.arange(36) + random.uniform(0, 0.7, (n, 36))) / 35) ** 1.5
    )
    temperature = cold + (warm - cold) * np.exp(-pressure / width)
    salinity = 34.7 + (fresh - 34.7) * np.exp(-pressure / 350) + pressure / 9000
    temperature += random.normal(0, 0.05, pressure.shape)
    salinity += random.normal(0, 0.01, pressure.shape)
    truth[random.choice(n, n_short, replace=False)] = -2
    for values in (temperature, salinity):
        values[(truth[:, None] < 0) & (pressure > 1200)] = np.nan
    dims = ("profile", "level")
    return xr.Dataset(
        {
            "temperature": (dims, temperature, {"units": "degC"}),
            "salinity": (dims, salinity, {"units": "1"}),
            "truth": ("profile", truth.astype(np.int32)),
        },
        {
            "pressure": (dims, pressure, {"units": "dbar"}),
            "latitude": ("profile", random.uniform(-50, 20, n)),
            "longitude": ("profile", random.uniform(30, 140, n)),
        },
    )


def usable(ds):
    return ds.isel(profile=ds.truth.values >= 0)


def with_decoys(ds):
    """Other values under the usual names, and the `names` that find the true ones."""
    names = {"temperature": "second_t", "practical_salinity": "second_s"}
    decoyed = ds.assign(second_t=ds.temperature, second_s=ds.salinity)
    for name in ("temperature", "salinity"):
        decoyed[name] = ds[name].copy(data=ds[name].values + 1.5)
    return decoyed, names


def standard_levels(pressure_range=(0, 2000)):
    top, bottom = pressure_range
    return np.array([top + (bottom - top) * (k / 40) ** 2 for k in range(41)])


def on_levels(ds, name, pressure_range=(0, 2000)):
    """A row for each profile, of `name` at the standard levels."""
    levels = standard_levels(pressure_range)
    casts = zip(ds.pressure.values, ds[name].values, strict=True)
    return np.array([np.interp(levels, *cast) for cast in casts])


def scaled(letters, columns):
    pairs = zip(letters, columns, strict=True)
    return np.column_stack([(column - ORIGIN[x]) / UNIT[x] for x, column in pairs])


def surface_averaged(pressure, values, pressure_range, layer=30):
    """A path's pressures and values: its top layer's mean, and then all below it."""
    top, bottom = pressure_range
    base = top + min(layer, (bottom - top) / 10)
    levels = np.r_[top, base, pressure[(pressure > base) & (pressure < bottom)], bottom]
    upper = np.r_[top, pressure[(pressure > top) & (pressure < base)], base]
    columns = [np.interp(levels, pressure, each) for each in values]
    for column, each in zip(columns, values if layer else [], strict=False):
        column[0] = trapezoid(np.interp(upper, pressure, each), upper) / (base - top)
    return [levels, *columns]


def paths(ds, letters="PST", pressure_range=(0, 2000), surface_layer=30):
    """Each profile's scaled path, on its own levels, from end to end of the range."""
    for own, *values in zip(*(ds[VARIABLES[x]].values for x in letters), strict=True):
        yield scaled(
            letters, surface_averaged(own, values, pressure_range, surface_layer)
        )


def signature(path, order):
    """The iterated integrals of each degree from 1, by Chen's identity."""
    steps = np.diff(path, axis=0)

    def times(a, b):
        return (a[:, :, None] * b[:, None, :]).reshape(len(steps), -1)

    own, before, totals = [np.ones((len(steps), 1))], [np.ones((len(steps), 1))], []
    for degree in range(1, order + 1):
        own.append(times(own[-1], steps) / degree)
        gains = sum(times(before[k], own[degree - k]) for k in range(degree))
        before.append(gains.cumsum(axis=0) - gains)
        totals.append(gains.sum(axis=0))
    return totals


def words(letters, order):
    degrees = range(1, order + 1)
    return ["".join(word) for n in degrees for word in product(letters, repeat=n)]


def logarithm(terms):
    """The series x − x²/2 + …, for a signature's `terms` of each degree from 1."""
    power, total = terms, list(terms)
    for n in range(2, len(terms) + 1):
        power = [
            sum((np.kron(power[k], terms[d - k - 1]) for k in range(d)), 0 * terms[d])
            for d in range(len(terms))
        ]
        total = [t - (-1) ** n * p / n for t, p in zip(total, power, strict=True)]
    return np.concatenate(total)


def bracket(name, letters, order):
    """A commutator such as "[P,[S,T]]", as a coefficient for each word."""
    stack = []
    for token in re.findall(r"[A-Z\]]", name):
        if token == "]":
            right, left = stack.pop(), stack.pop()
            pairs = [(u, v, a * b) for (u, a), (v, b) in product(left, right)]
            stack.append(
                [(u + v, c) for u, v, c in pairs] + [(v + u, -c) for u, v, c in pairs]
            )
        else:
            stack.append([(token, 1)])
    return [sum(c for w, c in stack[0] if w == word) for word in words(letters, order)]


def path_features(path, order):
    return np.concatenate([path[-1, 1:], *signature(path, order)])


def features(
    ds,
    order=3,
    pressure_range=(0, 2000),
    basis="signature",
    salinity=True,
    surface_layer=30,
):
    """A row for each profile, in the signature basis or on levels."""
    letters = "PST" if salinity else "PT"
    if basis == "levels":
        names = [VARIABLES[x] for x in letters[1:]]
        return np.hstack([on_levels(ds, name, pressure_range) for name in names])
    found = paths(ds, letters, pressure_range, surface_layer)
    return np.array([path_features(path, order) for path in found])


def spreads(rows):
    """Each column's standard deviation, or 1 where it is constant."""
    return np.where(rows.std(axis=0) > 1e-10, rows.std(axis=0), 1)


def standardised(rows):
    return (rows - rows.mean(axis=0)) / spreads(rows)


def scales(rows, terms):
    """What makes the terms of each order share one part of the variance."""
    orders = np.array([len(re.findall("[A-Z]", term)) for term in terms])
    varies = rows.std(axis=0) > 1e-10
    sizes = np.array([np.sum(varies & (orders == order)) for order in orders])
    each_order = varies.sum() / len(set(orders))
    return np.where(varies, rows.std(axis=0) * np.sqrt(sizes / each_order), 1)


def components(rows, terms):
    """Scaled rows along the principal axes that hold 99.9% of their variance."""
    return PCA(0.999, svd_solver="full").fit_transform(rows / scales(rows, terms))


def level_components(rows, n_variables, n_components=None):
    """As pyXpcm: each variable is standardised, reduced, and divided by its spread."""
    parts = [standardised(part) for part in np.split(rows, n_variables, axis=1)]
    enough = (PCA(0.999, svd_solver="full").fit(part).n_components_ for part in parts)
    peer = PCA(n_components or max(enough), svd_solver="full")
    return np.hstack([part / part.std() for part in map(peer.fit_transform, parts)])


def gaussians(rows, shares, regularization=0.01):
    """The weight, mean and covariance of each column of `shares`: EM's second step."""
    ridge = regularization * np.eye(rows.shape[1])
    return [
        (
            own.mean(),
            np.average(rows, axis=0, weights=own),
            np.cov(rows.T, aweights=own, ddof=0) + ridge,
        )
        for own in np.transpose(shares)
    ]


def posteriors(rows, mixture):
    """Each row's probability of each Gaussian, and its log-likelihood."""
    logs = np.column_stack(
        [np.log(w) + multivariate_normal(m, c).logpdf(rows) for w, m, c in mixture]
    )
    likelihood = logsumexp(logs, axis=1)
    return np.exp(logs - likelihood[:, None]), likelihood


def bic(likelihood, n_clusters, width):
    n_free = n_clusters - 1 + n_clusters * (width + width * (width + 1) / 2)
    return -2 * likelihood.sum() + n_free * np.log(len(likelihood))


def mixture_of(model):
    parts = (model[name].values for name in ("weight", "centre", "covariance"))
    return list(zip(*parts, strict=True))


def along_axes(model, rows):
    """Features in the coordinates of a model's mixture."""
    rows = (rows - model.feature_mean.values) / model.feature_scale.values
    return rows @ model.projection.values


def plain_regimes(n_regimes, n_profiles, seed):
    """Synthetic regimes of unequal size, nine or more of their own spreads apart."""
    random, pressure = np.random.default_rng(seed), np.r_[0:200:20, 200:2001:60.0]
    spreads, centres = np.array([1, 30, 0.12]), []
    while len(centres) < n_regimes:
        trial = random.uniform([5, 150, 33.6], [29, 750, 36.8])
        if all(np.linalg.norm((trial - each) / spreads) > 9 for each in centres):
            centres.append(trial)
    weights = random.uniform(1, 3, n_regimes)
    truth = random.choice(n_regimes, n_profiles, p=weights / weights.sum())
    drawn = np.array(centres)[truth] + spreads * random.normal(size=(n_profiles, 3))
    warm, width, salty = drawn.T[:, :, None]
    noise = random.normal(size=(2, n_profiles, len(pressure)))
    dims = ("profile", "pres")
    return xr.Dataset(
        {
            "temp": (dims, 2 + (warm - 2) * np.exp(-pressure / width) + noise[0] / 50),
            "psal": (
                dims,
                34.7 + (salty - 34.7) / (1 + pressure / width) + noise[1] / 300,
            ),
            "truth": ("profile", truth),
        },
        {"pres": pressure},
    )


def continuum(n_floats=60, n_cycles=20, seed=0):
    """Synthetic floats in a sea that warms and freshens smoothly, on a curve."""
    random, pressure = np.random.default_rng(seed), np.r_[0:200:10, 200:1001:50.0]
    platform = np.repeat(np.arange(n_floats), n_cycles)
    drift = random.normal(0, 0.3, (2, n_floats, n_cycles)).cumsum(axis=-1)
    start = random.uniform([[-55], [0]], [[5], [60]], (2, n_floats))
    north, east = (start[..., None] + drift).reshape(2, -1, 1)
    surface = 15 + 13 * np.tanh((north + 30) / 20) + random.normal(0, 0.3, north.shape)
    width = 250 + 400 * np.exp(-(((north + 35) / 12) ** 2)) + east
    salty = 34.2 + 1.6 * np.exp(-(((north + 22) / 12) ** 2)) - east / 150
    noise = random.normal(size=(2, len(north), len(pressure)))
    days = np.tile(np.arange(n_cycles), n_floats) * 10 + platform * 37 % 365
    dims = ("profile", "pres")
    return xr.Dataset(
        {
            "temp": (
                dims,
                1 + (surface - 1) * np.exp(-pressure / width) + noise[0] / 50,
            ),
            "psal": (
                dims,
                34.6 + (salty - 34.6) * np.exp(-pressure / 300) + noise[1] / 300,
            ),
            "platform_number": ("profile", platform),
        },
        {
            "pres": pressure,
            "latitude": ("profile", north[:, 0]),
            "longitude": ("profile", east[:, 0]),
            "time": ("profile", np.datetime64("2020", "ns") + days.astype("m8[D]")),
        },
    )


def agreement(a, b):
    """The share of the labelled profiles that agree, at the best pairing of numbers."""
    a, b = np.ravel(a), np.ravel(b)
    both = (a >= 0) & (b >= 0)
    table = confusion_matrix(a[both], b[both])
    return table[linear_sum_assignment(-table)].sum() / both.sum()
