"""Parametric levels, against Appendix D of the CF conventions, worked by hand."""

import math

import numpy as np
import pytest
import xarray as xr

import xocluster as xoc

S = [-0.9, -0.5, -0.1]
C = [-0.7, -0.3, -0.02]
FLOOR, ETA = [80.0, 30.0], [0.6, -0.4]


def model(standard_name, formula, levels=S, **terms):
    attrs = {"standard_name": standard_name, "formula_terms": formula}
    variables = {k: ("k", v) if np.ndim(v) else v for k, v in terms.items()}
    variables |= {
        "h": ("x", FLOOR),
        "zeta": ("x", ETA),
        "thetao": (("k", "x"), np.ones((3, 2))),
    }
    return xr.Dataset(variables, {"k": ("k", levels, attrs)})


def assert_heights(ds, height):
    expected = [
        [-height(k, h, eta) for h, eta in zip(FLOOR, ETA, strict=True)]
        for k in range(3)
    ]
    for form in (ds, ds.chunk(k=2)):
        np.testing.assert_allclose(
            xoc.resolve(form, "depth").depth, expected, atol=1e-6
        )


@pytest.mark.parametrize(
    "name", ["ocean_sigma_coordinate", "ocean_sigma/general_coordinate"]
)
def test_sigma(name):
    assert_heights(
        model(name, "sigma: k eta: zeta depth: h"),
        lambda k, h, eta: eta + S[k] * (h + eta),
    )
    assert_heights(model(name, "sigma: k depth: h"), lambda k, h, _: S[k] * h)


def test_the_s_coordinate():
    def height(k, h, eta):
        surface = math.sinh(5 * S[k]) / math.sinh(5)
        bottom = math.tanh(5 * (S[k] + 0.5)) / (2 * math.tanh(2.5)) - 0.5
        return eta * (1 + S[k]) + 20 * S[k] + (h - 20) * (0.7 * surface + 0.3 * bottom)

    formula = "s: k eta: zeta depth: h depth_c: hc"
    assert_heights(
        model("ocean_s_coordinate", f"{formula} a: a b: b", a=5, b=0.3, hc=20), height
    )
    assert_heights(
        model("ocean_s_coordinate", formula, hc=20),
        lambda k, h, eta: eta + S[k] * (h + eta),
    )


def test_the_two_generic_forms():
    def first(k, h, eta):
        still = 20 * S[k] + (h - 20) * C[k]
        return still + eta * (1 + still / h)

    def second(k, h, eta):
        return eta + (eta + h) * (20 * S[k] + h * C[k]) / (20 + h)

    formula = "s: k C: Cs eta: zeta depth: h depth_c: hc"
    for form, height in (("g1", first), ("g2", second)):
        ds = model(f"ocean_s_coordinate_{form}", formula, Cs=C, hc=2000)
        ds.hc.attrs["units"] = "cm"
        assert_heights(ds, height)


@pytest.mark.parametrize(
    ("sigma", "z"),
    [
        ([-0.25, -0.75, np.nan], [np.nan, np.nan, -60]),
        ([-0.25, -0.75, -1], [-12.5, -37.5, -60]),
        ([-0.25, -0.75, 0], [12.5, 37.5, 60]),
    ],
)
def test_sigma_over_z_in_its_new_and_old_forms(sigma, z):
    formula = "sigma: sg eta: zeta depth: h depth_c: hc nsigma: n zlev: zl"
    ds = model(
        "ocean_sigma_z_coordinate",
        formula,
        [-12.5, -37.5, -60],
        sg=sigma,
        zl=z,
        hc=50,
        n=2,
    )
    assert_heights(
        ds, lambda k, h, eta: eta + sigma[k] * (min(50, h) + eta) if k < 2 else -60
    )
    assert xoc.resolve(ds.isel(k=[2]), "depth").depth.values.tolist() == [[60, 60]]


def test_double_sigma():
    sigma = [0.5, 1.0, 1.75]

    def height(k, h, _):
        f = 15 + 5 * math.tanh(2 * 0.1 / 10 * (h - 40))
        return -(sigma[k] * f if k < 2 else f + (sigma[k] - 1) * (h - f))

    formula = "sigma: k depth: h z1: z1 z2: z2 a: a href: href k_c: kc"
    terms = {"z1": 20, "z2": 10, "a": 0.1, "href": 40, "kc": 2}
    assert_heights(
        model("ocean_double_sigma_coordinate", formula, sigma, **terms), height
    )


def test_other_formulas_and_absent_terms_are_refused_by_name():
    with pytest.raises(xoc.InputError, match="'atmosphere_sigma_coordinate'"):
        xoc.resolve(model("atmosphere_sigma_coordinate", "sigma: k"), "depth")
    with pytest.raises(xoc.InputError, match="needs ssh"):
        xoc.resolve(
            model("ocean_sigma_coordinate", "sigma: k eta: ssh depth: h"), "depth"
        )


def test_resolved_levels_name_no_terms_and_leave_the_input_its_own():
    ds = model("ocean_sigma_coordinate", "sigma: k depth: h")
    assert "formula_terms" not in xoc.resolve(ds).k.attrs
    assert "formula_terms" in ds.k.attrs


@pytest.mark.parametrize("name", ["h", "depth", "Bot. Depth [m]"])
def test_the_sea_floor_is_no_samples_depth(name):
    ds = xr.Dataset(
        {
            "temp": (("layer", "node"), np.ones((3, 2))),
            name: ("node", FLOOR, {"units": "m", "positive": "down"}),
        },
        {"lat": ("node", [28.0, 29]), "lon": ("node", [-90.0, -89])},
    )
    with pytest.raises(xoc.InputError, match="No depth found"):
        xoc.resolve(ds, "depth")
    if name == "depth":  # moorings have one depth each, through time
        assert (
            xoc.resolve(ds.rename(layer="time"), "depth").depth.values.tolist() == FLOOR
        )
