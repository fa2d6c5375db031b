import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from xocluster.staircase.kernels.profiles import boxcar


@given(st.integers(0, 10**6), st.floats(2, 30))
def test_the_mean_is_over_pressure_and_stops_at_gaps(seed, window):
    random = np.random.default_rng(seed)
    pressure = np.cumsum(random.choice([0.1, 0.5, 1, 9], 150, p=[0.4, 0.3, 0.28, 0.02]))
    values = random.normal(size=150).cumsum()
    anomaly, gradient = boxcar(pressure, values, np.array([0, 150]), window, 5.0)
    for i, centre in enumerate(pressure):
        top, bottom = centre - window / 2, centre + window / 2
        crossed = (pressure[1:] > top + 1e-9) & (pressure[:-1] < bottom - 1e-9)
        beyond = top < pressure[0] - 1e-9 or bottom > pressure[-1] + 1e-9
        if beyond or (np.diff(pressure)[crossed] > 5).any():
            assert np.isnan(anomaly[i])
            continue
        fine = np.interp(np.linspace(top, bottom, 4001), pressure, values)
        assert abs(anomaly[i] - values[i] + (fine[1:] + fine[:-1]).mean() / 2) < 1e-3
        assert abs(gradient[i] - (fine[-1] - fine[0]) / window) < 1e-7


def test_profiles_do_not_see_each_other():
    pressure = np.arange(40.0)
    values = np.r_[2 * pressure[:20], -pressure[20:]]
    anomaly, gradient = boxcar(pressure, values, np.array([0, 20, 20, 40]), 6.0, 2.0)
    whole = np.tile(np.r_[[np.nan] * 3, np.ones(14), [np.nan] * 3], 2)
    np.testing.assert_allclose(anomaly, 0 * whole, atol=1e-12)
    np.testing.assert_allclose(gradient, np.repeat([2, -1], 20) * whole)
