"""Units of time, years before present, and dates as text."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import xocluster as xoc
from xocluster.cf import (
    calendar_months,
    calendar_years_bp,
    comparable_times,
    in_seconds,
    in_years,
    span_in_days,
    years_per_unit,
)

SPELLINGS = {
    1e-3: "ms msec milliseconds",
    1: "s sec secs Seconds",
    60: "min mins minute minutes",
    3600: "h hr hrs hour HOURS",
    86_400: "d day days Julian_days",
    604_800: "week weeks",
}


def counted(units, numbers=(0.0, 1000.0), **attrs):
    return xr.Variable("time", np.array(numbers), {"units": units, **attrs})


@pytest.mark.parametrize(
    ("unit", "seconds"),
    [(unit, seconds) for seconds, units in SPELLINGS.items() for unit in units.split()]
    + [("3 hours", 10_800), ("decimal days", 86_400)],
)
def test_every_spelling_of_a_unit_of_time(unit, seconds):
    dates = pd.Timestamp("2000-07-01") + pd.to_timedelta([0, 1000 * seconds], "s")
    for word in ("since", "after", "@"):
        time = counted(f"{unit} {word} 2000-07-01 00:00:00")
        assert in_seconds(time).values.tolist() == [d.timestamp() for d in dates]
        assert (calendar_months(time) + 1).tolist() == dates.month.tolist()
        assert span_in_days(time) == pytest.approx(1000 * seconds / 86_400)
        assert in_years(time)[1] == pytest.approx(1000 * seconds / 31_557_600)


@pytest.mark.parametrize(
    ("units", "years"),
    [
        ("months since 2000-01-01", 1 / 12),
        ("common_years since 0001-01-01", 1),
        ("day of year", 1 / 365),
        ("years AD", 1),
        ("ka BP", -1000),
    ],
)
def test_years_of_a_models_calendar(units, years):
    assert in_years(counted(units, [1.0], calendar="noleap")) == pytest.approx(years)


@pytest.mark.parametrize(
    "units", ["steps since 2000-01-01", "day as %Y%m%d.%f", "thousands of years", "m"]
)
def test_an_unknown_unit_orders_times_and_measures_nothing(units):
    time = counted(units)
    assert np.diff(comparable_times(time).values) > 0
    assert np.isnan(span_in_days(time))
    for measure in (in_seconds, in_years):
        with pytest.raises(xoc.InputError, match="no known unit"):
            measure(time)


@pytest.mark.parametrize(
    ("units", "years"),
    [
        *(
            (u, 1)
            for u in ("BP", "cal BP", "cal. yr B.P.", "a BP", "years_before_1950")
        ),
        *((u, 1000) for u in ("cal ka BP", "ka cal BP", "kyrs BP", "1000 years BP")),
    ],
)
def test_all_readers_agree_on_years_before_present(units, years):
    ages = counted(units, [2.0])
    assert years_per_unit("age", xr.DataArray(ages)) == years
    assert calendar_years_bp(ages, "age").values == 2 * years
    assert in_years(ages) == -2 * years
    resolved = xoc.resolve(xr.Dataset({"radiocarbon_age": ages}), "radiocarbon_age")
    assert resolved.radiocarbon_age == 2 * years


@pytest.mark.parametrize("units", ["years ago", "years b2k", "years before 2000"])
def test_every_kind_of_age_counts_backward(units):
    assert in_years(counted(units, [2.0])) == -2


@pytest.mark.parametrize("units", ["14C yr BP", "¹⁴C ka BP", "years b2k", "days BP"])
def test_other_ages_are_no_calendar_years_before_present(units):
    with pytest.raises(xoc.InputError, match="not calendar years"):
        calendar_years_bp(counted(units), "age")


@pytest.mark.parametrize(
    "text",
    [
        "2024-02-01T06:13:00.000000000",
        "2024-02-01 06:13:00+00:00",
        "2024-02-01T08:13+02:00",
        "20240201T061300Z",
        "1 Feb 2024 6:13 am",
    ],
)
def test_a_dataset_and_a_text_table_read_dates_alike(text, tmp_path):
    path = tmp_path / "cast.csv"
    path.write_text(f"date,temp\n{text},4.5\n,4.0\n")
    ds = xr.Dataset({"date": ("row", [text, ""]), "temp": ("row", [4.5, 4.0])})
    expected = np.array(["2024-02-01T06:13", "NaT"], "M8[us]")
    for dated in (xoc.open_table(path), xoc.resolve(ds, "time")):
        np.testing.assert_array_equal(dated.time, expected)
