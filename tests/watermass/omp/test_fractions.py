"""Every figure of `fractions` and `uncertainty`, under every option."""

import warnings
from itertools import product

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import lsq_linear

import xocluster  # noqa: F401

TABLE = pd.DataFrame(
    {
        "potential_temperature": [13.0, -0.6, 4.2, 2.1],
        "practical_salinity": [35.3, 34.66, 34.2, 34.9],
        "oxygen": [245.0, 262.0, 296.0, 201.0],
        "nitrate": [9.0, 33.0, 24.0, 21.0],
        "phosphate": [0.7, 2.3, 1.9, 1.4],
        "silicate": [6.0, 124.0, 19.0, 58.0],
        "alkalinity": [2335.0, 2368.0, 2279.0, 2322.0],
    },
    ["warm", "bottom", "fresh", "deep"],
)
WEIGHTS = pd.Series([24.0, 24, 7, 2, 2, 2, 2], TABLE.columns)
LEAN, USUAL, RICH = (
    {"oxygen": -155 * carbon / 106, "nitrate": 16 * carbon / 106, "phosphate": 1}
    for carbon in (66, 106, 209)
)
OPAL = {"silicate": 15, "alkalinity": -2}
N = 24
COST = np.r_[np.inf, 0, np.linspace(1, 30, N - 2)]
# Each option as the call takes it, and as `optimum` does.
CASES = {
    "defaults": ({}, {}),
    "weights": (
        {"weights": {"theta": 5, "silicate": 11}},
        {"weights": {"potential_temperature": 5, "silicate": 11}},
    ),
    "no weight": ({"weights": {"alkalinity": 0}}, {"weights": {"alkalinity": 0}}),
    "fixed ratios": ({"redfield": "fixed"}, {"groups": [[USUAL]]}),
    "no ratios": ({"redfield": None}, {"groups": []}),
    "own ratios": ({"redfield": OPAL}, {"groups": [[OPAL]]}),
    "one group": ({"redfield": [USUAL, OPAL]}, {"groups": [[USUAL, OPAL]]}),
    "two groups": ({"redfield": [[USUAL], [OPAL]]}, {"groups": [[USUAL], [OPAL]]}),
    "classic": (
        {"classic": True, "redfield": USUAL},
        {"mass": 24, "groups": [[USUAL]]},
    ),
    "weight of mass": (
        {"classic": True, "redfield": USUAL, "weights": {"mass": 9}},
        {"mass": 9, "groups": [[USUAL]]},
    ),
    "penalties": (
        {"penalties": {"fresh": xr.DataArray(COST, dims="bottle"), "warm": 3}},
        {"costs": np.column_stack([np.full(N, 3), np.zeros(N), COST, np.zeros(N)])},
    ),
    "incomplete": ({"incomplete": True}, {"least": 2}),
    "tie_break": ({"tie_break": 20}, {"tie_break": 20}),
    "names": ({"names": {"oxygen": "optode"}}, {"oxygen": "optode"}),
}
EXTRAS = {
    "classic": ["mass_residual"],
    "weight of mass": ["mass_residual"],
    "penalties": ["penalty"],
}


@pytest.fixture(scope="module")
def bottles():
    """Noisy mixtures, two of them beyond reach and one without alkalinity."""
    random = np.random.default_rng(0)
    ratios = pd.DataFrame([LEAN, RICH, OPAL], columns=TABLE.columns).fillna(0)
    values = random.dirichlet([1, 2, 0.7, 1.5], N) @ TABLE.to_numpy()
    values += random.uniform(-0.05, 0.12, (N, 3)) @ ratios.to_numpy(float)
    values += random.normal(0, 0.04, values.shape) * TABLE.std().to_numpy()
    values[3, 0], values[8, 1], values[5, -1] = 22, 33.1, np.nan
    rows = pd.DataFrame(values, columns=TABLE.columns).rename_axis("bottle")
    ds = rows.assign(optode=0.9 * rows.oxygen + 40).to_xarray()
    for name in [*TABLE.columns[2:], "optode"]:
        ds[name].attrs["units"] = "umol kg-1"
    return ds


def optimum(
    bottles,
    weights=(),
    groups=((LEAN, RICH),),
    mass=None,
    costs=None,
    least=None,
    tie_break=1e-6,
    oxygen="oxygen",
):
    """The documented objective, minimised by SciPy for each choice of signs."""
    weight = pd.Series(WEIGHTS.to_dict() | dict(weights)).loc[lambda w: w > 0]
    table, tracers = TABLE[weight.index], list(weight.index)
    terms = [[row.get(t, 0) for t in tracers] for group in groups for row in group]
    owners = np.array([i for i, group in enumerate(groups) for _ in group], int)
    # The mean drops out under exact balance; OMP2 takes it off too.
    columns = np.vstack([table - table.mean(), *terms])
    samples = bottles.assign(oxygen=bottles[oxygen]).to_dataframe()[tracers]
    is_mass = np.arange(len(columns)) < len(table)
    balance = mass or 1e6
    found = {
        "fraction": np.full((N, len(table)), np.nan),
        "remineralization": np.full((N, max(len(groups), 1)), np.nan),
        "residual": pd.DataFrame(np.nan, range(N), tracers),
        "misfit": np.full(N, np.nan),
        "rms": np.full(N, np.nan),
        "n_tracers": samples.count(axis=1).to_numpy(),
    }
    for i, sample in enumerate((samples - table.mean()).to_numpy()):
        if (has := ~np.isnan(sample)).sum() < (least or len(tracers)):
            continue
        cost = np.zeros(len(columns))
        cost[is_mass] = np.sqrt(tie_break + (0 if costs is None else costs[i] ** 2))
        free, tries = np.isfinite(cost), []
        scale = (weight / table[free[is_mass]].std(ddof=1)).to_numpy()
        matrix = np.vstack([(columns * scale).T[has], balance * is_mass, np.diag(cost)])
        target = np.r_[(sample * scale)[has], balance, np.zeros(len(cost))]
        for signs in product([1] if mass else [1, -1], repeat=len(groups)):
            sign = np.r_[np.ones(len(table)), np.array(signs)[owners]][free]
            fit = lsq_linear(
                matrix[:, free] * sign, target, (0, np.inf), "bvls", 1e-14, max_iter=99
            )
            tries.append((fit.cost, list(fit.x * sign)))
        x = np.zeros(len(columns))
        x[free] = min(tries)[1]
        residual = x @ columns - sample
        misfit = np.nansum((residual * scale) ** 2)
        misfit += ((mass or 0) * (x[is_mass].sum() - 1)) ** 2
        found["fraction"][i] = x[is_mass]
        found["remineralization"][i] = np.bincount(owners, x[~is_mass], minlength=1)
        found["residual"].iloc[i], found["misfit"][i] = residual, misfit
        found["rms"][i] = np.sqrt(misfit / (weight[has] ** 2).sum())
    return found


def units(result):
    return {name: result[name].attrs.get("units") for name in result.data_vars}


@pytest.fixture(scope="module")
def optima(bottles):
    return {case: optimum(bottles, **own) for case, (_, own) in CASES.items()}


@pytest.mark.parametrize("case", CASES)
def test_every_figure_is_that_of_scipys_optimum(bottles, optima, case):
    mix = bottles.watermass.fractions(end_members=TABLE, **CASES[case][0])
    expected = optima[case]
    assert units(mix) == {
        "fraction": "1",
        "remineralization": "umol kg-1",
        "residual": None,
        "misfit": "1",
        "n_tracers": "1",
        "ambiguous": None,
        "poor_fit": None,
    } | dict.fromkeys(EXTRAS.get(case, []), "1")
    if "mass_residual" in mix:
        assert_allclose(mix.mass_residual, expected["fraction"].sum(1) - 1, atol=1e-6)
    if "penalty" in mix:
        assert_array_equal(mix.penalty, CASES[case][1]["costs"])
    assert mix.water_mass.values.tolist() == list(TABLE.index)
    assert_array_equal(mix.bottle, bottles.bottle)
    assert_allclose(mix.fraction, expected["fraction"], atol=1e-6)
    assert_allclose(
        mix.remineralization, expected["remineralization"].squeeze(), atol=1e-6
    )
    assert sorted(mix.tracer.values) == sorted(expected["residual"])
    assert_allclose(mix.residual, expected["residual"][mix.tracer.values], atol=1e-4)
    assert_allclose(mix.misfit, expected["misfit"], rtol=1e-6, atol=1e-6)
    assert_array_equal(mix.n_tracers, expected["n_tracers"])
    misses_one = abs(expected["fraction"].sum(axis=1) - 1) > 0.05
    assert_array_equal(mix.poor_fit, (expected["rms"] > 0.25) | misses_one)
    assert not mix.ambiguous.any()
    assert mix.attrs["n_incomplete"] == (0 if case == "no weight" else 1)


def test_each_option_changes_the_fractions_of_these_bottles(optima):
    for one, other in product(CASES, repeat=2):
        assert (one == other) == np.allclose(
            optima[one]["fraction"], optima[other]["fraction"], 0, 1e-3, equal_nan=True
        )
    assert (optima["defaults"]["remineralization"] < -0.01).any()
    assert np.flatnonzero(optima["defaults"]["rms"] > 0.25).tolist() == [3, 8]


def test_residuals_state_each_tracers_units(bottles):
    mix = bottles.watermass.fractions(end_members=TABLE)
    found = dict(zip(mix.tracer.values, mix.tracer_units.values, strict=True))
    assert found == dict.fromkeys(TABLE.columns[2:], "umol kg-1") | {
        "potential_temperature": "degree_C",
        "practical_salinity": "1",
    }


@pytest.mark.parametrize("factor", [0.999, 1.001])
def test_the_tolerance_is_on_the_rms_of_the_tracers_present(bottles, factor):
    holed = bottles.copy(deep=True)
    holed.oxygen[3] = np.nan
    rms = optimum(holed, groups=[], least=2)["rms"]
    mix = holed.watermass.fractions(
        end_members=TABLE, redfield=None, incomplete=True, tolerance=factor * rms[3]
    )
    assert_array_equal(mix.poor_fit, rms > factor * rms[3])


def test_one_tracer_is_too_few_and_an_empty_sample_is_not_incomplete(bottles):
    holed = bottles.copy(deep=True)
    for place, name in enumerate(TABLE.columns):
        holed[name][0] = np.nan
        if place > 0:
            holed[name][1] = np.nan
        if place > 1:
            holed[name][2] = np.nan
    mix = holed.watermass.fractions(end_members=TABLE, incomplete=True)
    assert mix.n_tracers[:3].values.tolist() == [0, 1, 2]
    assert mix.misfit[:3].notnull().values.tolist() == [False, False, True]
    assert mix.attrs["n_incomplete"] == 3


def test_bounds_span_the_mixtures_that_fit_and_the_most_even_is_given():
    corners = {"theta": [10, 0, 0, 10], "salinity": [35, 34, 35, 34]}
    options = {"end_members": pd.DataFrame(corners, list("dacb")), "redfield": None}
    ds = pd.DataFrame({"theta": [7.0, 2.0], "salinity": [34.6, 34.0]}).to_xarray()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*underdetermined")
        plain = ds.watermass.fractions(**options)
        mix = ds.watermass.fractions(**options, bounds=True)
    assert units(mix) == units(plain) | {"fraction_min": "1", "fraction_max": "1"}
    # The first sample is (d, d − 0.3, 0.6 − d, 0.7 − d); the second lies on an edge.
    edge = [0, 0.8, 0, 0.2]
    assert_allclose(mix.fraction_min, [[0.3, 0, 0, 0.1], edge], atol=1e-3)
    assert_allclose(mix.fraction_max, [[0.6, 0.3, 0.3, 0.4], edge], atol=1e-3)
    assert_allclose(mix.fraction, [[0.4, 0.1, 0.2, 0.3], edge], atol=1e-5)
    assert mix.ambiguous.values.tolist() == [True, False]


@pytest.mark.parametrize("case", CASES)
def test_unperturbed_draws_all_give_the_optimum(bottles, optima, case):
    quiet = {} if case == "no weight" else {"alkalinity": 0}
    found = bottles.watermass.uncertainty(
        end_members=TABLE,
        spread={},
        noise=dict.fromkeys(TABLE.columns[:-1], 0) | quiet,
        weight_spread=0,
        draws=2,
        **CASES[case][0],
    )
    assert units(found) == {"fraction_mean": "1", "fraction_std": "1"}
    assert found.water_mass.values.tolist() == list(TABLE.index)
    assert_allclose(found.fraction_mean, optima[case]["fraction"], atol=1e-6)
    assert_allclose(found.fraction_std, 0 * optima[case]["fraction"], atol=1e-9)


@pytest.mark.filterwarnings("ignore:2 tracers cannot tell")
@pytest.mark.parametrize("tie_break", [1e-6, 1e-12])
@pytest.mark.parametrize("n_tracers", [2, 6])
def test_draws_do_not_depend_on_where_their_search_begins(
    bottles, n_tracers, tie_break
):
    """With a list of mixtures, each draw is solved from nothing."""
    table = TABLE.iloc[:, :n_tracers]
    options = {"end_members": table, "tie_break": tie_break, "draws": 9}
    options["spread"] = {"potential_temperature": 0.5}
    guessed = bottles.watermass.uncertainty(**options)
    plain = bottles.watermass.uncertainty(**options, mixtures=[list(table.index)])
    xr.testing.assert_allclose(guessed, plain, atol=1e-6)


PAIR = pd.DataFrame(
    {
        "theta": [12.0, 2.0],
        "salinity": [35.2, 34.4],
        "theta_spread": [0.9, 0.1],
        "salinity_spread": [0.01, 0.04],
    },
    ["warm", "cold"],
)
BETWEEN = pd.DataFrame({"theta": [10.5, 4.0], "salinity": [34.9, 34.7]})


def simulated(spreads, weight_spread):
    """With two masses, f is each tracer's own fraction, averaged by its weight²."""
    random, shape = np.random.default_rng(1), (50_000, 1, 2)
    warm, cold = (
        random.normal(PAIR.loc[name, ["theta", "salinity"]], spread, shape)
        for name, spread in zip(PAIR.index, spreads, strict=True)
    )
    squares = (np.exp(random.normal(0, weight_spread, shape)) * 24) ** 2
    own = (BETWEEN.to_numpy() - cold) / (warm - cold)
    return ((squares * own).sum(axis=-1) / squares.sum(axis=-1)).clip(0, 1)


@pytest.mark.parametrize(
    ("options", "spreads", "weight_spread"),
    [
        ({"weight_spread": 0}, [[0.9, 0.01], [0.1, 0.04]], 0),
        ({"weight_spread": 0, "spread": {"salinity": 0.03}}, [[0, 0.03]] * 2, 0),
        ({"spread": {}}, [0, 0], 0.2),
        ({"weight_spread": 0.5}, [[0.9, 0.01], [0.1, 0.04]], 0.5),
    ],
)
def test_the_spread_is_that_of_a_simulation(options, spreads, weight_spread):
    found = BETWEEN.to_xarray().watermass.uncertainty(
        end_members=PAIR, draws=1000, **options
    )
    warm = simulated(spreads, weight_spread)
    error = warm.std(axis=0) / np.sqrt(1000)
    assert (abs(found.fraction_mean[:, 0] - warm.mean(axis=0)) < 4 * error).all()
    assert_allclose(found.fraction_mean.sum("source"), 1)
    assert_allclose(found.fraction_std.T, [warm.std(axis=0)] * 2, rtol=0.08)


@pytest.mark.parametrize(
    ("noise", "expected"), [(None, 0.001), ({"salinity": 0.02}, 0.02)]
)
def test_the_bottles_own_noise_is_in_the_spread(noise, expected):
    found = BETWEEN.to_xarray().watermass.uncertainty(
        end_members=PAIR[["salinity"]], spread={}, noise=noise, draws=500
    )
    assert_allclose(found.fraction_std, expected / 0.8, rtol=0.1)


def test_one_more_draw_joins_the_sample_and_another_seed_starts_anew():
    two, three, other = (
        BETWEEN.to_xarray().watermass.uncertainty(end_members=PAIR, **options)
        for options in ({"draws": 2}, {"draws": 3}, {"draws": 2, "seed": 1})
    )
    mean, reach = two.fraction_mean, two.fraction_std / np.sqrt(2)
    draws = [mean - reach, mean + reach, 3 * three.fraction_mean - 2 * mean]
    assert_allclose(three.fraction_std, np.std(draws, axis=0, ddof=1))
    assert (abs(three.fraction_mean - mean) > 1e-5).all()
    assert (abs(other.fraction_mean - mean) > 1e-5).all()
