"""`.signature` beside esig and scikit-learn, on synthetic profiles and real floats."""

import shutil
import sys
import tempfile
import warnings
from itertools import count, cycle
from pathlib import Path

import netCDF4
import numpy as np
import xarray as xr

import xocluster as xoc
from xocluster.signature.features import safe_for_esig
from xocluster.signature.kernels.paths import signatures

from bench_input import bare_read
from bench_regimes import HELD_OUT
from harness import measure, real, record, timed

FLOATS = (1900857, 2902696, 5900865)


def warm_up():
    small = xoc.samples.profiles(n_profiles=200)
    small.signature.cluster(model=small.signature.fit(n_clusters=2, restarts=1))


def esig_features(ds):
    """What a script would do, short of cutting each profile to a range."""
    import esig

    paths = np.stack(
        [ds.pressure / 2000, (ds.salinity - 35) / 2, ds.temperature / 20], -1
    )
    paths = paths[~np.isnan(paths).any(axis=(1, 2))].astype(float)
    return np.array(
        [[*p[-1, 1:], *esig.stream2sig(safe_for_esig(p), 3)[1:]] for p in paths]
    )


def only_features(is_ours):
    warm_up()
    ds = xoc.samples.profiles(n_profiles=20_000)
    return lambda: (ds.signature.features() if is_ours else esig_features(ds)).shape


def features():
    """The features of synthetic profiles of 100 levels."""
    own = measure("xocluster, whole call, 20,000 profiles", only_features, True)
    measure("a loop over esig", only_features, False, against=own)


def only_signatures(is_ours, n_levels):
    paths = np.random.default_rng(0).normal(size=(2_000_000 // n_levels, n_levels, 3))
    paths = paths.cumsum(axis=1) / n_levels
    if is_ours:
        offsets = np.arange(len(paths) + 1) * n_levels
        return lambda: signatures(paths.reshape(-1, 3), offsets, 3).shape
    import pysiglib

    return lambda: pysiglib.sig(paths, 3, n_jobs=1).shape


def kernel():
    """The signature kernel alone, on random paths."""
    for n in (100, 1000):
        label = f"xocluster, order 3, 2 million points in paths of {n}"
        own = measure(label, only_signatures, True, n)
        label = "pysiglib, also on one thread"
        measure(label, only_signatures, False, n, against=own)


def iterations(is_ours):
    from sklearn.mixture import GaussianMixture

    from xocluster.signature.mixture import gaussians

    warm_up()
    ds = xoc.samples.profiles(n_profiles=50_000)
    model = ds.signature.fit(n_clusters=7, restarts=1)
    scaled = (
        ds.signature.features().dropna("profile") - model.feature_mean
    ) / model.feature_scale
    rows = np.tile(scaled.values @ model.projection.values, (4, 1))
    start = gaussians.Mixture(
        *(model[k].values for k in ("weight", "centre", "covariance"))
    )

    def ours():
        mixture = start
        for _ in range(20):
            mixture = gaussians.gaussians_of(rows, mixture.posteriors(rows)[0], 0.01)

    peer = GaussianMixture(
        7,
        reg_covar=0.01,
        tol=0,
        max_iter=20,
        weights_init=start.weights,
        means_init=start.means,
        precisions_init=np.linalg.inv(start.covariances),
    )
    return ours if is_ours else lambda: peer.fit(rows).n_iter_


def em():
    """The mixture's iterations alone, on synthetic profiles."""
    own = measure("xocluster, 20 iterations, 194,000 profiles", iterations, True)
    measure("scikit-learn", iterations, False, against=own)


def copy_floats(folder, n_profiles):
    """Three real floats' files in turn, each copy as another float."""
    made = 0
    for number, name in zip(count(1_000_000), cycle(FLOATS)):
        path = Path(folder, f"{number}_prof.nc")
        shutil.copyfile(real("argo", f"{name}_prof.nc"), path)
        with netCDF4.Dataset(path, "a") as file:
            numbers = file["PLATFORM_NUMBER"]
            numbers[:] = np.tile(np.array(list(f"{number} "), "S1"), (len(numbers), 1))
            made += len(numbers)
        if made >= n_profiles:
            return


def by_script(paths):
    """xarray, esig and scikit-learn, with adjusted values and good flags."""
    import esig
    from sklearn.mixture import GaussianMixture
    from sklearn.preprocessing import scale

    rows = []
    for path in paths:
        with xr.open_dataset(path) as ds:
            good = [
                ds[f"{name}_ADJUSTED"].where(
                    ds[f"{name}_ADJUSTED_QC"].isin([b"1", b"2"])
                )
                for name in ("PRES", "PSAL", "TEMP")
            ]
        for cast in (np.stack(good, -1) - [0, 35, 0]) / [2000, 2, 20]:
            if len(own := cast[~np.isnan(cast).any(axis=1)]) > 1:
                terms = esig.stream2sig(safe_for_esig(own), 3)
                rows.append([*own[-1, 1:], *terms[1:]])
    return GaussianMixture(7, reg_covar=0.01, random_state=0).fit_predict(scale(rows))


def from_gdac(folder, route):
    warm_up()
    paths = sorted(Path(folder).glob("*_prof.nc"))

    def ours():
        regime = xoc.open_argo(paths, chunks="auto").signature.cluster()
        regime.to_netcdf(Path(folder, "regimes.out"))
        return f"{regime.size:,} profiles, {regime.n_clusters} regimes"

    return {
        "read": lambda: sum(len(bare_read(path)) > 0 for path in paths),
        "default": ours,
        "script": lambda: by_script(paths[::20]).size,
    }[route]


def gdac():
    """A million profiles in Argo's own files: three real floats, repeated."""
    with tempfile.TemporaryDirectory() as folder:
        copy_floats(folder, 1_000_000)
        read = measure("netCDF4 reads every variable", from_gdac, folder, "read")
        label = "`open_argo` to saved regimes, with no options"
        measure(label, from_gdac, folder, "default", against=read)
        found = timed(from_gdac, folder, "script")
        label = "xarray, esig and scikit-learn, with one start"
        whole = found._replace(seconds=20 * found.seconds, gigabytes=None)
        record(label, whole, read, "20 times its time on every 20th file")


def default_fit(name):
    ds = HELD_OUT[name]().drop_vars("unit")
    warnings.simplefilter("ignore", xoc.DataWarning)
    ds.signature.fit(n_clusters=2, restarts=1)
    return lambda: f"{ds.signature.fit().n_profiles:,} profiles"


def fit():
    """The default fit, with its count and its refits, on real profiles in memory."""
    for name in HELD_OUT:
        measure(name, default_fit, name)


def counts():
    """How often the default finds the number of plain regimes."""
    sys.path.insert(0, str(Path(__file__).parents[2] / "tests"))
    from signature.oracles import plain_regimes

    random, right = np.random.default_rng(7000), []
    for seed in range(7000, 7045):
        n_regimes, size = 1 + seed % 9, int(200 * 25 ** random.random())
        model = plain_regimes(n_regimes, size, seed).signature.fit()
        right.append(model.n_clusters == n_regimes)
    print(f"exact in {sum(right)} of {len(right)} sets")


def decoding():
    argo = xr.load_dataset(real("argo", "argo_floats_prof.nc")).signature
    model = argo.fit(n_clusters=7, pressure_range=(0, 1000))
    found = argo.features(pressure_range=(0, 1000))
    return lambda: model.signature.reconstruct(found).sizes["level"]


def reconstruct():
    """From the features of 4,823 real Argo profiles back to the profiles."""
    own = measure("`reconstruct`, one thread", decoding, threads=1)
    measure("two threads", decoding, against=own, threads=2)


COMPARISONS = [counts, kernel, features, em, fit, reconstruct, gdac]
