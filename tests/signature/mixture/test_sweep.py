from itertools import combinations

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from signature import oracles
from sklearn.metrics import adjusted_rand_score

import xocluster as xoc

from helpers import as_flat, shuffled

QUICK = {"n_clusters": 1, "order": 1, "restarts": 1}


@pytest.fixture(scope="module")
def argo():
    """Eight floats of unequal lives, each in every regime and with its own bias."""
    ds = oracles.floats((90, 40, 60))
    lives = np.array([3, 9, 4, 8, 5, 7, 6, 10])
    platform = np.random.default_rng(1).choice(8, 190, p=lives / lives.sum())
    bias = np.array([0.05, -0.02, 0.0, 0.08, -0.06, 0.03, -0.04, 0.01])
    ds["salinity"] = ds.salinity.copy(data=ds.salinity.values + bias[platform, None])
    return ds.assign(platform_number=("profile", platform))


def held_out_scores(ds, groups, regimes=None, regularization=0.01, **options):
    """For each quarter of the groups, its mean log-likelihood under the rest."""
    kept = ds.truth.values >= 0
    rows = oracles.components(oracles.features(oracles.usable(ds), **options))
    shares = np.ones((len(rows), 1)) if regimes is None else np.eye(3)[regimes[kept]]
    groups, scores = groups[kept], {}
    for quarter in combinations(np.unique(groups), round(len(set(groups)) / 4)):
        held = np.isin(groups, quarter)
        rest = oracles.gaussians(rows[~held], shares[~held], regularization)
        scores[quarter] = oracles.posteriors(rows[held], rest)[1].mean()
    return scores


def quarter_that_scores(found, scores):
    """The one quarter whose score was found; which is held out is the seed's choice."""
    matches = [key for key, score in scores.items() if abs(score - found.item()) < 1e-6]
    assert len(matches) == 1, f"{found.item()} is not one of {sorted(scores.values())}"
    return matches[0]


@pytest.mark.parametrize(
    "options",
    [{}, {"regularization": 0.1, "pressure_range": (130, 1450), "salinity": False}],
    ids=str,
)
def test_each_score_of_a_sweep_belongs_to_its_setting(argo, options):
    scores = argo.signature.sweep(
        n_clusters=[3, 1], order=[2, 1], restarts=2, **options
    )
    assert set(scores.data_vars) == {"bic", "held_out_log_likelihood", "stability"}
    assert all(scores[name].units == "1" for name in (*scores, "order", "n_clusters"))
    assert scores.bic.dims == ("order", "n_clusters")
    assert_array_equal(scores.order, [1, 2])
    assert_array_equal(scores.n_clusters, [1, 3])
    assert scores.held_out_by == "platform_number"
    assert_allclose(scores.stability, 1)

    own = dict(options)
    regularization = own.pop("regularization", 0.01)
    kept, platform = oracles.usable(argo), argo.platform_number.values
    for order in (1, 2):
        rows = oracles.components(oracles.features(kept, order, **own))
        quarters = set()
        for count, regimes in ((1, None), (3, argo.truth.values)):
            found = scores.sel(order=order, n_clusters=count)
            shares = np.eye(count)[kept.truth.values % count]
            mixture = oracles.gaussians(rows, shares, regularization)
            likelihood = oracles.posteriors(rows, mixture)[1]
            assert_allclose(found.bic, oracles.bic(likelihood, count, rows.shape[1]))
            expected = held_out_scores(
                argo, platform, regimes, regularization, order=order, **own
            )
            quarters.add(quarter_that_scores(found.held_out_log_likelihood, expected))
        assert len(quarters) == 1  # or the counts could not be compared


@pytest.mark.parametrize(
    "options",
    [{"basis": "log"}, {"basis": "levels"}, {"standardize": False}],
    ids=str,
)
def test_a_sweep_scores_the_fit_that_its_options_give(argo, options):
    plain = {"n_clusters": 2, "order": 2, "restarts": 1}
    scores = argo.signature.sweep(**plain, **options)
    assert not scores.sizes
    assert_allclose(scores.bic, argo.signature.fit(**plain, **options).bic)
    assert abs(scores.bic - argo.signature.fit(**plain).bic) > 1


@pytest.mark.parametrize(("seed", "restarts"), [(0, 1), (5, 2)])
def test_stability_is_the_mean_agreement_of_three_seeds(seed, restarts):
    ds = oracles.floats((40, 15, 25), spread=9, n_short=0)
    options = {"n_clusters": 5, "order": 2, "restarts": restarts}
    models = [ds.signature.fit(seed=seed + n, **options) for n in range(3)]
    labels = [ds.signature.probability(model).values.argmax(1) for model in models]
    agreement = [adjusted_rand_score(*pair) for pair in combinations(labels, 2)]
    assert 0.1 < np.mean(agreement) < 0.9
    scores = ds.signature.sweep(seed=seed, **options)
    assert_allclose(scores.stability, np.mean(agreement))
    assert_allclose(scores.bic, models[0].bic)


def test_the_seed_chooses_the_floats_to_hold_out(argo):
    expected = held_out_scores(argo, argo.platform_number.values, order=1)
    sweeps = [argo.signature.sweep(seed=seed, **QUICK) for seed in range(4)]
    quarters = {
        quarter_that_scores(s.held_out_log_likelihood, expected) for s in sweeps
    }
    assert len(quarters) > 1


def by_name(ds, groups):
    ds = ds.assign(ship=("profile", np.array(list("hgfedcba"))[groups]))
    return ds, {"platform": "ship"}, "ship"


def by_role(ds, groups):
    ds = ds.assign(track=("profile", groups, {"cf_role": "trajectory_id"}))
    return ds, None, "track"


def in_a_flat_table(ds, groups):
    ds = ds.assign(platform_number=("profile", groups))
    table = as_flat(ds.assign_coords(profile=np.arange(len(groups))))
    return shuffled(table, "obs"), None, "platform_number"


def by_box(ds, groups):
    """Neighbouring boxes about 0°N 0°E, crossed by a single float."""
    random = np.random.default_rng(2)
    north, east = random.uniform(0.1, 9.9, (2, len(groups)))
    ds = ds.assign(platform_number=0 * ds.platform_number).assign_coords(
        latitude=("profile", north + 10 * (groups % 2 - 1)),
        longitude=("profile", east + 10 * (groups // 2 - 2)),
    )
    return ds, None, "10-degree box"


@pytest.mark.parametrize("arrange", [by_name, by_role, in_a_flat_table, by_box])
def test_whole_groups_are_held_out_however_they_are_given(argo, arrange):
    groups = np.roll(argo.platform_number.values, 1)
    ds, names, grouping = arrange(argo, groups)
    scores = ds.signature.sweep(names=names, **QUICK)
    assert scores.held_out_by == grouping
    expected = held_out_scores(argo, groups, order=1)
    assert quarter_that_scores(scores.held_out_log_likelihood, expected)


def test_profiles_with_no_platform_or_place_are_held_out_singly():
    ds = oracles.floats((5, 3, 4), n_short=0).drop_vars(["latitude", "longitude"])
    scores = ds.signature.sweep(**QUICK)
    assert scores.held_out_by == "profile"
    expected = held_out_scores(ds, np.arange(12), order=1)
    assert quarter_that_scores(scores.held_out_log_likelihood, expected)


def test_a_mooring_is_held_out_by_periods(argo):
    moored = argo.drop_vars("platform_number").assign_coords(
        latitude=0 * argo.latitude + 42, longitude=0 * argo.longitude + 5
    )
    days = np.random.default_rng(0).permutation(argo.sizes["profile"])
    moored["time"] = "profile", np.datetime64("2020", "ns") + days.astype("m8[D]")
    scores = moored.signature.sweep(**QUICK)
    assert scores.held_out_by == "period"
    expected = held_out_scores(moored, days * 10 // len(days), order=1)
    assert quarter_that_scores(scores.held_out_log_likelihood, expected)
    assert_allclose(scores.bic, argo.signature.fit(**QUICK).bic)


def test_a_named_platform_may_lie_on_the_samples(argo):
    ship = argo.platform_number.broadcast_like(argo.salinity)
    ds = argo.assign(ship=ship).drop_vars("platform_number")
    scores = ds.signature.sweep(names={"platform": "ship"}, **QUICK)
    assert scores.attrs["held_out_by"] == "ship"
    expected = argo.signature.sweep(**QUICK).held_out_log_likelihood
    assert_allclose(scores.held_out_log_likelihood, expected)


def test_a_named_platform_on_another_dimension_is_refused(argo):
    ds = argo.assign(ship=("fleet", [1, 2]))
    with pytest.raises(xoc.InputError, match="no value for each profile"):
        ds.signature.sweep(names={"platform": "ship"}, **QUICK)
