"""What a released version saved must open, whole, in every later one.

The files were made from the synthetic samples. Never remake them: for a new
format, add a folder.
"""

from pathlib import Path

import numpy as np
import pytest
import xarray as xr

import xocluster as xoc

SAVED = Path(__file__).parent / "saved"


def folders_with(name):
    """A folder holds only the kinds of file whose format is new in it."""
    folders = sorted(path.parent for path in SAVED.glob(f"*/{name}.nc"))
    return pytest.mark.parametrize("folder", folders, ids=lambda path: path.name)


@folders_with("labels")
def test_saved_labels_give_their_summary(folder):
    saved = xr.load_dataset(folder / "labels.nc")
    table = saved.staircase.summary("layer")
    np.testing.assert_allclose(
        table.practical_salinity, saved.layer.layer_salinity, rtol=1e-12
    )
    assert xoc.match_labels(saved.layer, saved.layer).n_matched == 3


@folders_with("mixture")
def test_a_saved_mixture_gives_the_labels_saved_with_it(folder):
    model, saved = (
        xr.load_dataset(folder / f"{name}.nc") for name in ("mixture", "regimes")
    )
    np.testing.assert_array_equal(saved.signature.cluster(model=model), saved.regime)
    np.testing.assert_allclose(
        model.signature.reconstruct().temperature, saved.centroid, atol=1e-3
    )


@folders_with("mixture")
def test_a_saved_mixture_knows_no_other_water(folder):
    model, saved = (
        xr.load_dataset(folder / f"{name}.nc") for name in ("mixture", "regimes")
    )
    labels = saved.assign(salinity=saved.salinity + 3).signature.cluster(model=model)
    assert labels.max() == -1


@folders_with("forest")
def test_a_saved_forest_gives_the_fractions_saved_with_it(folder):
    model, saved = (
        xr.load_dataset(folder / f"{name}.nc") for name in ("forest", "fractions")
    )
    found = saved.watermass.predict(model)
    np.testing.assert_allclose(found.fraction, saved.fraction, atol=1e-6)
    assert found.water_mass.values.tolist() == saved.water_mass.values.tolist()
    assert ("fraction_lower" in found) == (model.attrs["xocluster_format"] > 1)
    for name in {"fraction_lower", "fraction_upper"} & set(found):
        np.testing.assert_allclose(found[name], saved[name], atol=1e-6)


@folders_with("mixture")
def test_a_saved_mixture_says_how_sure_it_is(folder):
    model, saved = (
        xr.load_dataset(folder / f"{name}.nc") for name in ("mixture", "regimes")
    )
    table = saved.signature.summary("regime")
    if model.xocluster_format >= 4:
        expected = saved.robustness
        np.testing.assert_allclose(table.share_upper, saved.share_upper)
    else:
        best, n = saved.signature.probability(model).max("cluster"), model.n_clusters
        expected = ((n * best - 1) / (n - 1)).clip(0)
        assert "stability" not in table
    np.testing.assert_allclose(saved.signature.robustness(model), expected)
