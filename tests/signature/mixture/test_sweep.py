import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from signature import oracles

import xocluster as xoc

from helpers import as_flat, shuffled

QUICK = {"n_clusters": 1, "order": 1, "restarts": 1, "by_area": False}


@pytest.fixture(scope="module")
def argo():
    """Eight floats of unequal lives, each in every regime and with its own bias."""
    ds = oracles.floats((90, 40, 60))
    lives = np.array([3, 9, 4, 8, 5, 7, 6, 10])
    platform = np.random.default_rng(1).choice(8, 190, p=lives / lives.sum())
    bias = np.array([0.05, -0.02, 0.0, 0.08, -0.06, 0.03, -0.04, 0.01])
    ds["salinity"] = ds.salinity.copy(data=ds.salinity.values + bias[platform, None])
    return ds.assign(platform_number=("profile", platform))


def held_out_score(ds, groups):
    """Of one regime in order 1, for three groups, which are each held out in turn."""
    kept, rows = ds.truth.values >= 0, oracles.features(oracles.usable(ds), order=1)
    rows, scores = oracles.components(rows, "STPST"), []
    for group in range(3):
        held = groups[kept] == group
        rest = oracles.gaussians(rows[~held], np.ones((np.sum(~held), 1)))
        scores += list(oracles.posteriors(rows[held], rest)[1])
    return np.mean(scores)


@pytest.mark.parametrize(
    "options",
    [{}, {"regularization": 0.1, "pressure_range": (130, 1450), "salinity": False}],
    ids=str,
)
def test_each_score_of_a_sweep_belongs_to_its_setting(argo, options):
    options = options | {"restarts": 2}
    scores = argo.signature.sweep(n_clusters=[5, 1], order=[2, 1], **options)
    assert set(scores.data_vars) == {"bic", "held_out_log_likelihood", "stability"}
    assert all(scores[name].units == "1" for name in (*scores, "order", "n_clusters"))
    assert scores.bic.dims == ("order", "n_clusters")
    assert_array_equal(scores.order, [1, 2])
    assert_array_equal(scores.n_clusters, [1, 5])
    assert scores.held_out_by == "platform_number"
    assert (scores.stability.sel(n_clusters=5) < 0.99).all()
    for setting in ({"order": o, "n_clusters": n} for o in (1, 2) for n in (1, 5)):
        model = argo.signature.fit(**setting, **options)
        for name, score in scores.sel(setting).items():
            assert_allclose(score, model.attrs[name])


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


@pytest.mark.parametrize("arrange", [by_name, by_role, in_a_flat_table])
def test_whole_groups_are_held_out_however_they_are_given(argo, arrange):
    groups = np.roll(argo.platform_number.values, 1) % 3
    ds, names, grouping = arrange(argo, groups)
    scores = ds.signature.sweep(names=names, **QUICK)
    assert scores.held_out_by == grouping
    assert_allclose(scores.held_out_log_likelihood, held_out_score(argo, groups))


def by_box(ds, groups):
    """Neighbouring boxes about 0°N 0°E, crossed by a single float."""
    north, east = np.random.default_rng(2).uniform(0.1, 9.9, (2, len(groups)))
    return ds.assign(platform_number=0 * ds.platform_number).assign_coords(
        latitude=("profile", north + 10 * (groups % 2 - 1)),
        longitude=("profile", east + 10 * (groups // 2 - 2)),
    )


def by_period(ds, groups):
    """A mooring, whose ten groups are equally long."""
    days = np.argsort(np.argsort(groups, kind="stable")).astype("m8[D]")
    return ds.drop_vars("platform_number").assign_coords(
        latitude=0 * ds.latitude + 42,
        longitude=0 * ds.longitude + 5,
        time=("profile", np.datetime64("2020", "ns") + days),
    )


def by_profile(ds, _):
    return ds.drop_vars(["platform_number", "latitude", "longitude"])


@pytest.mark.parametrize(
    ("arrange", "n_groups", "grouping"),
    [
        (by_box, 8, "10-degree box"),
        (by_period, 10, "period"),
        (by_profile, 190, "profile"),
    ],
)
def test_boxes_periods_or_profiles_stand_in_for_floats(
    argo, arrange, n_groups, grouping
):
    groups = np.random.default_rng(0).permutation(190) % n_groups
    scores = arrange(argo, groups).signature.sweep(**QUICK)
    assert scores.held_out_by == grouping
    expected = argo.assign(platform_number=("profile", groups)).signature.sweep(**QUICK)
    assert_allclose(scores.held_out_log_likelihood, expected.held_out_log_likelihood)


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
