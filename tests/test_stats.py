"""Errors, limits and resampling, against SciPy and known truth."""

import numpy as np
import pytest
import scipy.stats

from xocluster import stats


def test_the_jackknife_of_a_mean_gives_students_limits():
    values = np.random.default_rng(0).normal(3, 2, 7)
    margin = stats.jackknife_margin(lambda kept: values[kept].mean(), np.arange(7))
    limits = stats.Estimate.within(values.mean(), margin)
    peer = scipy.stats.ttest_1samp(values, 0)
    assert (limits.lower, limits.upper) == pytest.approx(peer.confidence_interval())
    error = scipy.stats.sem(values)
    assert stats.p_value(values.mean(), error, 6) == pytest.approx(peer.pvalue)


def test_margins_are_students_at_any_freedom():
    freedom = np.r_[np.geomspace(1, 1e7, 200), np.inf]
    expected = 3 * scipy.stats.t.ppf(0.975, freedom)
    np.testing.assert_allclose(stats.margin(3, freedom), expected, rtol=1e-9)


def test_limits_cover_the_truth_when_a_units_rows_share_their_error():
    random, units = np.random.default_rng(1), np.repeat(np.arange(6), 20)
    studies = random.normal(size=(6, 4000))[units] + random.normal(size=(120, 4000))
    margin = stats.jackknife_margin(lambda kept: studies[kept].mean(axis=0), units)
    false_alarms = stats.Estimate.within(studies.mean(axis=0), margin).is_significant
    assert 0.04 < false_alarms.mean() < 0.06


def test_a_spread_about_another_centre_is_wider():
    values, units = np.array([1.0, 2, 6]), np.arange(3)
    margin = stats.jackknife_margin(lambda kept: values[kept].mean(), units, centre=0)
    error = np.sqrt(2 * np.mean([4**2, 3.5**2, 1.5**2]))
    assert margin == pytest.approx(scipy.stats.t.ppf(0.975, 2) * error)


def test_significant_means_that_the_limits_exclude_zero():
    estimate = stats.Estimate.within([-2, -1, 0.5, 2, np.nan, 2], [1] * 5 + [np.nan])
    assert estimate.is_significant.tolist() == [True, False, False, True, False, False]


def test_thirds_leave_out_each_whole_unit_once_in_a_round():
    masks = stats.thirds(np.repeat(np.arange(60), 3), 4, np.random.default_rng(0))
    assert (masks.reshape(4, 3, -1).sum(axis=1) == 2).all()
    assert (masks.reshape(-1, 60, 3).std(axis=-1) == 0).all()
    assert len(np.unique(masks, axis=0)) == 12
