from itertools import product

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linprog, lsq_linear

import xocluster as xoc

pytestmark = pytest.mark.filterwarnings("ignore:.*(underdetermined|end members' reach)")
MEMBERS = xoc.samples.end_members()


@pytest.fixture(scope="module")
def bottles():
    return xoc.samples.bottles(n_stations=4)


@st.composite
def problems(draw):
    """End members, samples in and around their reach, weights, and groups of ratios."""
    random = np.random.default_rng(draw(st.integers(0, 10**6)))
    n_masses, n_tracers = draw(st.integers(2, 9)), draw(st.integers(1, 6))
    tracers = [f"x{k}" for k in range(n_tracers)]
    table = random.normal(size=(n_masses, n_tracers))
    samples = random.dirichlet(np.full(n_masses, 0.6), 12) @ table
    samples += random.normal(size=samples.shape) * random.choice([0, 0.1, 3], (12, 1))
    sizes = draw(st.sampled_from([[], [1], [2], [2, 1]]))
    groups = [random.normal(size=(size, n_tracers)) for size in sizes]
    weights = random.uniform(1, 24, n_tracers)
    options = {
        "end_members": pd.DataFrame(table, [f"m{i}" for i in range(n_masses)], tracers),
        "weights": dict(zip(tracers, weights, strict=True)),
        "redfield": [[dict(zip(tracers, r, strict=True)) for r in g] for g in groups],
    }
    ds = pd.DataFrame(samples, columns=tracers).to_xarray()
    return ds, options, table, samples, weights / table.std(axis=0, ddof=1), groups


@given(problems())
def test_the_misfit_is_scipys_optimum(problem):
    ds, options, table, samples, weights, groups = problem
    mix = ds.watermass.fractions(**options, tie_break=0)
    for sample, misfit in zip(samples, mix.misfit.values, strict=True):
        best = np.inf
        for signs in product((1, -1), repeat=len(groups)):
            terms = [sign * group for sign, group in zip(signs, groups, strict=True)]
            columns = np.vstack([table - sample, *terms]) * weights
            is_mass = np.arange(len(columns)) < len(table)
            matrix, target = np.vstack([columns.T, is_mass]), np.r_[0 * weights, 1]
            x = lsq_linear(matrix, target, (0, np.inf), "bvls", 1e-14, max_iter=999).x
            best = min(best, np.sum((x @ columns / x[is_mass].sum()) ** 2))
        assert misfit == pytest.approx(best, rel=1e-7, abs=1e-7)
    assert (mix.fraction >= 0).all()
    np.testing.assert_allclose(mix.fraction.sum("source"), 1, atol=1e-12)


@given(problems())
def test_bounds_are_those_of_a_linear_program(problem):
    ds, options, table, *_ = problem
    mix = ds.watermass.fractions(**options | {"redfield": None}, bounds=True)
    unbounded = ds.watermass.fractions(**options | {"redfield": None})
    balance = np.vstack([table.T, np.ones(len(table))])
    for row in (0, 1):
        own = mix.isel(index=row)
        fit = {"A_eq": balance, "b_eq": balance @ own.fraction.values}
        least, most = (
            [sign * linprog(sign * unit, **fit).fun for unit in np.eye(len(table))]
            for sign in (1, -1)
        )
        np.testing.assert_allclose(own.fraction_min, least, atol=5e-3)
        np.testing.assert_allclose(own.fraction_max, most, atol=5e-3)
        width = np.max(np.subtract(most, least))
        if not 1e-6 < width < 1e-2:
            assert own.ambiguous == unbounded.ambiguous[row] == (width > 1e-6)


def test_known_fractions_and_remineralization_are_recovered(bottles):
    mix = bottles.watermass.fractions(end_members=MEMBERS, redfield="fixed")
    assert abs(mix.fraction - bottles.true_fraction).max() < 0.05
    assert abs(mix.remineralization - bottles.true_remineralization).max() < 0.02
    modelled = mix.fraction.dot(MEMBERS.oxygen) - 155 * mix.remineralization
    np.testing.assert_allclose(
        mix.residual.sel(tracer="oxygen"), modelled - bottles.oxygen, atol=1e-9
    )
    assert not mix.poor_fit.any()


def test_a_pure_end_member_is_not_ambiguous():
    table = pd.DataFrame(
        {"theta": [0, 10, 0, 10], "salinity": [34, 34, 35, 35]}, list("abcd")
    )
    ds = pd.DataFrame({"theta": [0, 5, 5], "salinity": [34, 34, 34.5]}).to_xarray()
    mix = ds.watermass.fractions(end_members=table)
    assert mix.ambiguous.values.tolist() == [False, False, True]
    np.testing.assert_allclose(mix.fraction[2], 0.25, atol=1e-6)


def test_penalties_keep_a_mass_out(bottles):
    south = bottles.latitude < -50
    free = bottles.watermass.fractions(end_members=MEMBERS)
    for cost, most in ((np.inf, 0), (1e4, 1e-4)):
        mix = bottles.watermass.fractions(
            end_members=MEMBERS, penalties={"deep": xr.where(south, cost, 0)}
        )
        assert mix.fraction.sel(water_mass="deep")[south].max() <= most
        xr.testing.assert_equal(mix.fraction[~south], free.fraction[~south])
    with pytest.raises(xoc.InputError, match=r"numpy\.inf"):
        bottles.watermass.fractions(end_members=MEMBERS, penalties={"deep": south})


def test_water_beyond_the_end_members_fits_poorly(bottles):
    warm = bottles.copy(deep=True)
    warm.potential_temperature[0] = 27
    labels = warm.watermass.fractions(end_members=MEMBERS).watermass.cluster()
    assert labels[0] == -1
    assert (labels[1:] == bottles.true_fraction.argmax("source")[1:]).mean() > 0.99


def test_theta_and_salinity_alone_warn(bottles):
    pairs = MEMBERS[["potential_temperature", "practical_salinity"]]
    with pytest.warns(xoc.DataWarning, match="underdetermined"):
        assert bottles.watermass.fractions(end_members=pairs).ambiguous.mean() > 0.5


def test_uncertainty_needs_something_to_perturb(bottles):
    with pytest.raises(xoc.InputError, match="no spreads"):
        bottles.watermass.uncertainty(end_members=MEMBERS)


def test_oxygen_that_may_be_in_millilitres_is_refused(bottles):
    low = bottles.assign(oxygen=("bottle", bottles.oxygen.values / 43.5))
    with pytest.raises(xoc.InputError, match="samples' oxygen has no units"):
        low.watermass.fractions(end_members=MEMBERS)
    table = MEMBERS.assign(oxygen=("source", MEMBERS.oxygen.values / 43.5))
    with pytest.raises(xoc.InputError, match="end members' oxygen has no units"):
        bottles.watermass.fractions(end_members=table)
    low.oxygen.attrs["units"] = table.oxygen.attrs["units"] = "ml/l"
    mix = low.watermass.fractions(end_members=table)
    assert abs(mix.fraction - bottles.true_fraction).max() < 0.05


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weights": {"iron": 1}}, "weights names 'iron'"),
        ({"weights": {"theta": -1}}, "from 0 up"),
        ({"weights": {"mass": 24}}, "classic=True"),
        ({"redfield": [[{"oxygen": 1}]] * 5}, "limit of 4"),
        ({"redfield": 106}, "ratios by tracer"),
        ({"penalties": {"ice": 1}}, "must map water masses"),
        ({"penalties": {"deep": -1}}, "not be negative"),
    ],
)
def test_bad_options_name_the_cause(bottles, options, message):
    with pytest.raises(xoc.InputError, match=message):
        bottles.watermass.fractions(end_members=MEMBERS, **options)


def test_a_tracer_that_a_cruise_never_measured_is_incomplete_too(bottles):
    none = bottles.assign(alkalinity=bottles.alkalinity.where(False))
    mix = none.watermass.fractions(end_members=MEMBERS, incomplete=True)
    without = bottles.watermass.fractions(
        end_members=MEMBERS, weights=pd.Series({"talk": 0})
    )
    np.testing.assert_allclose(mix.fraction, without.fraction, atol=1e-9)
