"""Text from a user's data is drawn as it is written, in every method's plots."""

from typing import get_args

import pytest
import xarray as xr
from matplotlib.backends.backend_agg import RendererAgg

import xocluster as xoc
from xocluster.otse import plots as otse
from xocluster.r14c import plots as r14c
from xocluster.signature import plots as signature
from xocluster.staircase import plots as staircase
from xocluster.watermass import plots as watermass

ODD = "a$^$b"  # As mathematics, this is a syntax error.


@pytest.fixture
def written(monkeypatch):
    """A function that draws a figure, and returns the plain text that it rendered."""
    texts = []

    def record(self, gc, x, y, text, prop, angle, ismath=False, mtext=None):
        if not ismath:
            texts.append(text)

    def draw(ax):
        texts.clear()
        ax.figure.set_layout_engine("none")
        ax.figure.canvas.draw()
        return "\n".join(texts)

    monkeypatch.setattr(RendererAgg, "draw_text", record)
    return draw


@pytest.mark.parametrize("name", [ODD, "$x$", r"a\$b", "_deep"])
def test_a_water_mass_is_named_in_the_legend_and_at_its_star(written, name):
    bottles = xoc.samples.bottles(n_stations=2).drop_dims("source")
    masses = {"water_mass": ("source", [name, *"cdef"])}
    table = xoc.samples.end_members().assign_coords(masses)
    mix = bottles.watermass.fractions(end_members=table)
    assert written(bottles.watermass.plot(mix)).count(name) == 2
    assert name in written(bottles.watermass.plot(mix, "map", water_mass=name))


def test_tracers_and_their_units(written):
    bottles = xoc.samples.bottles(n_stations=2)
    mix = bottles.watermass.fractions(end_members=xoc.samples.end_members())
    mix = mix.assign_coords(tracer_units=("constraint", [ODD] * mix.tracer.size))
    assert ODD in written(bottles.watermass.plot(mix, "residuals", tracer="oxygen"))


@pytest.mark.parametrize(("kind", "count"), [("change", 1), ("trend", 3)])
def test_changes_and_trends(written, kind, count):
    places = {"latitude": [0.0, 1], "longitude": [0.0, 1]}
    attrs = {"long_name": f"{ODD} of the water mass", "units": ODD}
    values = xr.DataArray([[0.0, 1], [2, 3]], places, attrs=attrs)
    table = xr.Dataset(dict.fromkeys(["change", "slope", "p_value"], values))
    ax = table.watermass.plot(table.assign_coords(water_mass=ODD), kind)
    assert written(ax).lower().count(ODD) == count


def test_a_signatures_variable_and_its_units(written):
    floats = xoc.samples.profiles(n_profiles=20, n_levels=30)
    floats[ODD] = (floats.temperature**2).drop_attrs().assign_attrs(units=ODD)
    regime = floats.signature.cluster(variables=[ODD], n_clusters=1, restarts=1)
    ax = floats.signature.plot(regime, "profiles", variable=ODD)
    assert f"{ODD} ({ODD})" in written(ax)


@pytest.mark.parametrize("kind", ["outlines", "cdf"])
def test_the_units_of_what_otse_clustered(written, kind):
    sea = xoc.samples.thermocline(resolution=4)
    dye = sea.temperature.drop_attrs(deep=False).rename("dye").assign_attrs(units=ODD)
    sea = sea.assign(dye=dye)
    assert ODD in written(sea.otse.plot("true_structure", kind, variable="dye"))


def test_the_names_of_scores(written):
    scores = xr.Dataset(dict.fromkeys(["largest_fraction", ODD], ("eps", [0.1, 0.2])))
    assert ODD in written(scores.otse.plot(scores, "sweep"))


def test_curves_cores_and_records(written):
    air = xoc.samples.atmosphere().assign_attrs(title=ODD)
    assert ODD in written(air.r14c.plot(air, "curve"))

    ages = xr.DataArray([12_000, 13_000], {ODD: (ODD, [ODD, "b"], {"units": ODD})})
    dates = xoc.calibrate(ages, 50, air, probability=False)
    assert written(air.r14c.plot(dates, "core")).count(ODD) == 3

    series = [[400.0, 410, 420], [900, 950, 990], [410, 415, 430]]
    records = xr.Dataset(
        {"reservoir_age": (("record", "calendar_age"), series)},
        {"record": [ODD, "b", "c"], "calendar_age": [9000.0, 9500, 10_000]},
    )
    region = records.r14c.cluster(n_clusters=2, method="ward")
    assert ODD in written(records.r14c.plot(region, "dendrogram"))


@pytest.mark.parametrize("plots", [staircase, signature, watermass, otse, r14c])
def test_every_kind_is_described_and_no_other_is_taken(plots):
    plot = getattr(xr.Dataset(), plots.__name__.split(".")[1]).plot
    kinds = get_args(plots.PlotKind)
    assert [kind for kind in kinds if f'"{kind}"' not in plot.__doc__] == []
    with pytest.raises(xoc.InputError, match=", ".join(map(repr, kinds))):
        plot("labels", "scores")
