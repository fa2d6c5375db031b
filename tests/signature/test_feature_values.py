import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from signature import oracles

import xocluster  # noqa: F401


@pytest.fixture(scope="module")
def argo():
    return oracles.floats((14, 6, 10), n_short=0)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"order": 1},
        {"order": 5},
        {"surface_layer": 0},
        {"surface_layer": 90},
        {"pressure_range": (0, 120)},
        {"pressure_range": (130, 1450)},
        {"salinity": False},
        {"basis": "levels", "pressure_range": (130, 1450)},
        {"basis": "levels", "salinity": False},
    ],
    ids=str,
)
def test_features_are_those_of_the_scaled_path(argo, options):
    found = argo.signature.features(**options)
    assert_allclose(found, oracles.features(argo, **options), atol=1e-12)
    assert found.dims == ("profile", "feature")
    assert_array_equal(found.verdict, 0)
    for name in ("latitude", "longitude"):
        assert_array_equal(found[name], argo[name])


def test_terms_name_the_features_in_order(argo):
    def terms(**options):
        return argo.signature.features(**options).term.values.tolist()

    assert terms() == ["S_end", "T_end", *oracles.words("PST", 3)]
    assert terms(salinity=False, order=2) == ["T_end", *oracles.words("PT", 2)]
    levels = terms(basis="levels", pressure_range=(130, 1450))
    assert [term[0] for term in levels] == ["S"] * 41 + ["T"] * 41
    assert_allclose(
        [float(term[2:-1]) for term in levels],
        np.tile(oracles.standard_levels((130, 1450)), 2),
        rtol=1e-4,
    )


@pytest.mark.parametrize(
    ("letters", "order", "n_brackets"), [("PST", 3, 14), ("PST", 4, 32), ("PT", 4, 8)]
)
def test_the_log_basis_weighs_the_commutators_that_it_names(
    argo, letters, order, n_brackets
):
    found = argo.signature.features(basis="log", order=order, salinity="S" in letters)
    n_ends = len(letters) - 1
    names = found.term.values[n_ends:]
    brackets = np.array([oracles.bracket(name, letters, order) for name in names])
    assert len(brackets) == np.linalg.matrix_rank(brackets) == n_brackets
    for row, path in zip(found.values, oracles.paths(argo, letters), strict=True):
        assert_allclose(row[:n_ends], path[-1, 1:])
        expected = oracles.logarithm(oracles.signature(path, order))
        assert_allclose(row[n_ends:] @ brackets, expected, atol=1e-12)


@pytest.mark.parametrize("option", ["max_start", "max_gap"])
def test_a_limit_rejects_the_profiles_that_pass_it(argo, option):
    pressure = argo.pressure.values
    if option == "max_start":
        needs, verdict = pressure[:, 0], "starts_too_deep"
    else:
        steps = np.where(pressure[:, :-1] < 2000, np.diff(pressure), 0)
        needs, verdict = steps.max(axis=1), "large_gap"
    limit = np.sort(needs)[-3:-1].mean()
    found = argo.signature.features(**{option: limit})
    meanings = found.verdict.flag_meanings.split()
    codes = dict(zip(meanings, found.verdict.flag_values, strict=True))
    rejected = needs > limit
    assert_array_equal(
        found.verdict, np.where(rejected, codes[verdict], codes["usable"])
    )
    expected = np.where(rejected[:, None], np.nan, oracles.features(argo))
    assert_allclose(found, expected, atol=1e-12)

    options = {
        "n_clusters": 1,
        "order": 1,
        "restarts": 1,
        "by_area": False,
        option: limit,
    }
    model = argo.signature.fit(**options)
    assert model.n_profiles == 28
    assert_array_equal(argo.signature.cluster(model=model) == -2, rejected)
    assert_array_equal(argo.signature.cluster(**options) == -2, rejected)
    rows = oracles.components(oracles.features(argo, order=1)[~rejected], "STPST")
    mixture = oracles.gaussians(rows, np.ones((28, 1)))
    expected = oracles.bic(oracles.posteriors(rows, mixture)[1], 1, rows.shape[1])
    assert_allclose(argo.signature.sweep(**options).bic, expected)


def test_names_choose_the_variables(argo):
    decoyed, names = oracles.with_decoys(argo)
    found = decoyed.signature.features(names=names)
    assert_allclose(found, oracles.features(argo), atol=1e-12)
