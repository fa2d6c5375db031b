"""The public methods of ``Dataset.signature``."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

import xarray as xr

from xocluster.cf import Names
from xocluster.errors import InputError
from xocluster.options import random_seed, whole_number
from xocluster.results import Accessor, passed_options
from xocluster.signature import features, plots, reconstruction, summary
from xocluster.signature.mixture import counting
from xocluster.signature.mixture.model import (
    Classifier,
    Model,
    fit_model,
    fitted_regimes,
)
from xocluster.signature.options import METHOD, Basis, Engine, Options, PlotKind

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@xr.register_dataset_accessor("signature")
class SignatureAccessor(Accessor):
    """Classify profiles, or the columns of a grid, by the shape of their T/S path.

    :meth:`reconstruct` and :meth:`sample` are called on a model, and the rest on
    data. Besides quantities, their ``names`` takes ``"profile"``, the variable that
    tells casts apart, and ``"platform"``, which says which float each is from.
    """

    @METHOD.call
    def features(
        self,
        *,
        order: int = Options.order,
        variables: Sequence[str] | None = None,
        pressure_range: tuple[float, float] | None = None,
        basis: Basis = Options.basis,
        salinity: bool = Options.salinity,
        max_start: float = Options.max_start,
        max_gap: float | None = None,
        engine: Engine = Options.engine,
        names: Names | None = None,
        progress: bool | None = None,
    ) -> xr.DataArray:
        """Describe each profile by a row of numbers. dask input stays lazy.

        Parameters
        ----------
        order : int
            The degree at which the signature is cut off, from 1 to 6.
        variables : list of str, optional
            All the path's variables after pressure: quantities such as ``"oxygen"``,
            or variables' names. By default, ``["salinity", "temperature"]``.
        pressure_range : (float, float), optional
            In dbar. Each profile must reach its end. By default, the widest round
            range that about 90% of the profiles cover.
        basis : {"signature", "log", "levels"}
            The last point and the signature of the path (P/2000, (S−35)/2, T/20);
            the same with the log-signature; or S and T on 41 standard levels.
        salinity : bool
            False uses temperature alone.
        max_start : float
            How far below the top of the range, in dbar, a profile may start. Its
            first value is held from there up.
        max_gap : float, optional
            The longest step between samples, in dbar. By default 75 dbar plus a
            third of the pressure above the step.
        engine : {"fast", "esig"}
            They agree. The second needs the ``esig`` extra.
        names : dict, optional
            The variable to read for any quantity, as in ``{"latitude": "nav_lat"}``.
        progress : bool, optional
            Force the progress bar on or off. By default a terminal or notebook has one.

        Returns
        -------
        xarray.DataArray
            On the profiles' dimensions and ``feature``, which ``term`` names. A
            rejected profile is NaN, and the coordinate ``verdict`` says why.

        Examples
        --------
        >>> import xocluster as xoc
        >>> xoc.samples.profiles().signature.features(order=1).term.values.tolist()
        ['S_end', 'T_end', 'P', 'S', 'T']
        """
        return features.features(self._ds, Options.among(passed_options()), names)

    @METHOD.call
    def fit(
        self,
        *,
        n_clusters: int | Iterable[int] | None = None,
        order: int = Options.order,
        variables: Sequence[str] | None = None,
        pressure_range: tuple[float, float] | None = None,
        basis: Basis = Options.basis,
        salinity: bool = Options.salinity,
        max_start: float = Options.max_start,
        max_gap: float | None = None,
        standardize: bool = Options.standardize,
        regularization: float = Options.regularization,
        restarts: int = Options.restarts,
        engine: Engine = Options.engine,
        names: Names | None = None,
        seed: int = Options.seed,
        progress: bool | None = None,
    ) -> xr.Dataset:
        """Fit a Gaussian mixture to the features.

        To choose the number of regimes it resamples whole floats, which
        ``names={"platform": ...}`` can point to.

        Parameters
        ----------
        n_clusters : int or list of int, optional
            From a list, the greatest at which all the regimes are distinct. By default,
            from 1 to 12. A warning says if the data support no one number.
        order : int
            As in :meth:`features`.
        variables : list of str, optional
            As in :meth:`features`.
        pressure_range : (float, float), optional
            As in :meth:`features`, in dbar.
        basis : {"signature", "log", "levels"}
            As in :meth:`features`.
        salinity : bool
            False uses temperature alone.
        max_start : float
            As in :meth:`features`, in dbar.
        max_gap : float, optional
            As in :meth:`features`, in dbar.
        standardize : bool
            Scale each feature to unit variance, and keep only the directions in
            which features vary (for levels, 99.9% of the variance). False fits
            the raw features, as the paper does.
        regularization : float
            Added to each cluster's variances. Use 1e-6 with raw features.
        restarts : int
            How many starts to try, on a random sample of up to 10,000 profiles.
        engine : {"fast", "esig"}
            They agree. The second needs the ``esig`` extra.
        names : dict, optional
            The variable to read for any quantity, as in ``{"latitude": "nav_lat"}``.
        seed : int
            Fixes all that is random, so that a call can be repeated.
        progress : bool, optional
            Force the progress bar on or off. By default a terminal or notebook has one.

        Returns
        -------
        xarray.Dataset
            The model, with ``bic`` and the total ``log_likelihood`` in attrs. If it
            chose the number of regimes, ``stability`` is the share of resampled
            platforms that give the same.

        Examples
        --------
        >>> import xocluster as xoc
        >>> xoc.samples.profiles().signature.fit(n_clusters=5).sizes["cluster"]
        5
        """
        options = Options.among(passed_options())
        columns, options = features.find_columns(self._ds, options, names)
        return fit_model(columns, options, names)[0].to_dataset()

    @METHOD.call
    def cluster(
        self,
        *,
        model: xr.Dataset | None = None,
        n_clusters: int | Iterable[int] | None = None,
        order: int = Options.order,
        variables: Sequence[str] | None = None,
        pressure_range: tuple[float, float] | None = None,
        basis: Basis = Options.basis,
        salinity: bool = Options.salinity,
        max_start: float = Options.max_start,
        max_gap: float | None = None,
        standardize: bool = Options.standardize,
        regularization: float = Options.regularization,
        restarts: int = Options.restarts,
        engine: Engine = Options.engine,
        names: Names | None = None,
        seed: int = Options.seed,
        progress: bool | None = None,
    ) -> xr.DataArray:
        """Label each profile with its most probable regime.

        Parameters
        ----------
        model : xarray.Dataset, optional
            From :meth:`fit`, fresh or reloaded; dask input then stays lazy. A model
            keeps the options of its fit, so leave those below at their defaults.
            Without one, a model is fitted with them.
        n_clusters : int or list of int, optional
            As in :meth:`fit`.
        order : int
            As in :meth:`features`.
        variables : list of str, optional
            As in :meth:`features`.
        pressure_range : (float, float), optional
            As in :meth:`features`, in dbar.
        basis : {"signature", "log", "levels"}
            As in :meth:`features`.
        salinity : bool
            False uses temperature alone.
        max_start : float
            As in :meth:`features`, in dbar.
        max_gap : float, optional
            As in :meth:`features`, in dbar.
        standardize : bool
            As in :meth:`fit`.
        regularization : float
            As in :meth:`fit`.
        restarts : int
            As in :meth:`fit`.
        engine : {"fast", "esig"}
            As in :meth:`features`.
        names : dict, optional
            The variable to read for any quantity, as in ``{"latitude": "nav_lat"}``.
        seed : int
            Fixes all that is random, so that a call can be repeated.
        progress : bool, optional
            Force the progress bar on or off. By default a terminal or notebook has one.

        Returns
        -------
        xarray.DataArray
            ``regime``: 0, 1, … from warm to cold; −1 for water unlike any in the fit;
            −2 for a rejected profile. Each row of a flat table bears its cast's label.
            Its attrs hold the model's ``n_clusters`` and scores.

        Examples
        --------
        >>> import xocluster as xoc
        >>> xoc.samples.profiles().signature.cluster(n_clusters=5).dims
        ('profile',)
        """
        options = Options.among(passed_options())
        if model is None:
            return fitted_regimes(self._ds, options, names)
        if chosen := [k for k, v in vars(options).items() if v != getattr(Options, k)]:
            raise InputError(
                f"The model has fixed {', '.join(chosen)}. Pass the model alone, "
                "or pass the options to fit()."
            )
        return Classifier.of(self._ds, model, names).regimes()

    @METHOD.call
    def probability(
        self,
        model: xr.Dataset,
        *,
        names: Names | None = None,
        progress: bool | None = None,
    ) -> xr.DataArray:
        """Each profile's probability of each regime, along ``cluster``.

        It is 0 for every regime where the label is −1. dask input stays lazy.

        Parameters
        ----------
        model : xarray.Dataset
            The result of :meth:`fit`, fresh or reloaded.
        names : dict, optional
            The variable to read for any quantity, as in ``{"latitude": "nav_lat"}``.
        progress : bool, optional
            Force the progress bar on or off. By default a terminal or notebook has one.

        Examples
        --------
        >>> import xocluster as xoc
        >>> argo = xoc.samples.profiles()
        >>> argo.signature.probability(argo.signature.fit(n_clusters=5)).dims
        ('profile', 'cluster')
        """
        return Classifier.of(self._ds, model, names).probability()

    @METHOD.call
    def robustness(
        self,
        model: xr.Dataset,
        *,
        names: Names | None = None,
        progress: bool | None = None,
    ) -> xr.DataArray:
        """How sure each label is: (K·p − 1)/(K − 1) for its probability p.

        K counts the regimes. It is 0 where the label is −1. dask input stays lazy.

        Parameters
        ----------
        model : xarray.Dataset
            The result of :meth:`fit`, fresh or reloaded.
        names : dict, optional
            The variable to read for any quantity, as in ``{"latitude": "nav_lat"}``.
        progress : bool, optional
            Force the progress bar on or off. By default a terminal or notebook has one.

        Examples
        --------
        >>> import xocluster as xoc
        >>> argo = xoc.samples.profiles()
        >>> float(argo.signature.robustness(argo.signature.fit(n_clusters=5)).max())
        1.0
        """
        return Classifier.of(self._ds, model, names).robustness()

    @METHOD.call
    def log_likelihood(
        self,
        model: xr.Dataset,
        *,
        names: Names | None = None,
        progress: bool | None = None,
    ) -> xr.DataArray:
        """Each profile's log-likelihood, which is low if it fits no regime well.

        dask input stays lazy.

        Parameters
        ----------
        model : xarray.Dataset
            The result of :meth:`fit`, fresh or reloaded.
        names : dict, optional
            The variable to read for any quantity, as in ``{"latitude": "nav_lat"}``.
        progress : bool, optional
            Force the progress bar on or off. By default a terminal or notebook has one.

        Examples
        --------
        >>> import xocluster as xoc
        >>> argo = xoc.samples.profiles()
        >>> argo.signature.log_likelihood(argo.signature.fit(n_clusters=5)).dims
        ('profile',)
        """
        return Classifier.of(self._ds, model, names).log_likelihood()

    @METHOD.call
    def sweep(
        self,
        *,
        n_clusters: int | Iterable[int] | None = None,
        order: int | Iterable[int] = Options.order,
        variables: Sequence[str] | None = None,
        pressure_range: tuple[float, float] | None = None,
        basis: Basis = Options.basis,
        salinity: bool = Options.salinity,
        max_start: float = Options.max_start,
        max_gap: float | None = None,
        standardize: bool = Options.standardize,
        regularization: float = Options.regularization,
        restarts: int = Options.restarts,
        engine: Engine = Options.engine,
        names: Names | None = None,
        seed: int = Options.seed,
        progress: bool | None = None,
    ) -> xr.Dataset:
        """Score what :meth:`fit` would find at each setting.

        Parameters
        ----------
        n_clusters : int or list of int, optional
            The numbers of regimes to try; by default, 1 to 12.
        order : int or list of int
            The orders to try. Their likelihoods are not comparable with each other.
        variables : list of str, optional
            As in :meth:`features`.
        pressure_range : (float, float), optional
            As in :meth:`features`, in dbar.
        basis : {"signature", "log", "levels"}
            As in :meth:`features`.
        salinity : bool
            False uses temperature alone.
        max_start : float
            As in :meth:`features`, in dbar.
        max_gap : float, optional
            As in :meth:`features`, in dbar.
        standardize : bool
            As in :meth:`fit`.
        regularization : float
            As in :meth:`fit`.
        restarts : int
            As in :meth:`fit`.
        engine : {"fast", "esig"}
            As in :meth:`features`.
        names : dict, optional
            The variable to read for any quantity, as in ``{"latitude": "nav_lat"}``.
        seed : int
            Fixes all that is random, so that a call can be repeated.
        progress : bool, optional
            Force the progress bar on or off. By default a terminal or notebook has one.

        Returns
        -------
        xarray.Dataset
            ``bic``; the mean ``held_out_log_likelihood`` of a quarter of the
            platforms, under a fit to the rest; and ``stability``, the mean
            adjusted Rand index between three seeds. Each list gives a dimension.

        Examples
        --------
        >>> import xocluster as xoc
        >>> scores = xoc.samples.profiles().signature.sweep(n_clusters=[3, 5], order=2)
        >>> int(scores.bic.idxmin())
        5
        """
        orders = Options.sweeping("order", order)
        options = Options.among(passed_options(), order=orders.values[-1])
        return counting.sweep(self._ds, options, orders, names)

    @METHOD.call
    def summary(
        self,
        labels: xr.DataArray | str,
        *,
        names: Names | None = None,
        progress: bool | None = None,
    ) -> xr.Dataset:
        """One row for each regime.

        Parameters
        ----------
        labels : xarray.DataArray or str
            The result of :meth:`cluster`, or the name of the variable that holds it.
        names : dict, optional
            The variable to read for any quantity, as in ``{"latitude": "nav_lat"}``.
        progress : bool, optional
            Force the progress bar on or off. By default a terminal or notebook has one.

        Returns
        -------
        xarray.Dataset
            ``n_samples``, which counts profiles; their ``share``, which on a grid is by
            area; the ``unknown_share`` that is in no regime; ``monthly_share`` and
            ``monthly_unknown_share``, if there are times; and each of the path's
            variables, such as ``temperature`` (°C) and ``practical_salinity``, at each
            ``percentile`` and ``pressure`` (dbar).

        Examples
        --------
        >>> import xocluster as xoc
        >>> xoc.samples.profiles().signature.summary("true_regime").temperature.dims
        ('cluster', 'percentile', 'level')
        """
        return summary.summary(summary.join_regimes(self._ds, labels, names))

    @METHOD.call
    def reconstruct(
        self, features: xr.DataArray | None = None, *, progress: bool | None = None
    ) -> xr.Dataset:
        """On a model: the profile for given features, or for each regime's centroid.

        Parameters
        ----------
        features : xarray.DataArray, optional
            From :meth:`features`, with the model's settings.
        progress : bool, optional
            Force the progress bar on or off. By default a terminal or notebook has one.

        Returns
        -------
        xarray.Dataset
            The path's variables, such as ``temperature`` (°C) and
            ``practical_salinity``, at each ``pressure`` (dbar).

        Examples
        --------
        >>> import xocluster as xoc
        >>> model = xoc.samples.profiles().signature.fit(n_clusters=5)
        >>> model.signature.reconstruct().temperature.dims
        ('cluster', 'level')
        """
        return reconstruction.reconstruct(Model.from_dataset(self._ds), features)

    @METHOD.call
    def sample(
        self, n: int, *, seed: int = Options.seed, progress: bool | None = None
    ) -> xr.Dataset:
        """On a model: `n` synthetic profiles, mixed wherever they were unstable.

        Parameters
        ----------
        n : int
            How many profiles to draw.
        seed : int
            Fixes all that is random, so that a call can be repeated.
        progress : bool, optional
            Force the progress bar on or off. By default a terminal or notebook has one.

        Returns
        -------
        xarray.Dataset
            As :meth:`reconstruct` gives, with the ``regime`` that each came from.

        Examples
        --------
        >>> import xocluster as xoc
        >>> model = xoc.samples.profiles().signature.fit(n_clusters=5)
        >>> model.signature.sample(3).temperature.shape
        (3, 41)
        """
        n, seed = whole_number("n", n, least=1), random_seed("seed", seed)
        return reconstruction.sample(Model.from_dataset(self._ds), n, seed)

    @METHOD.call
    def plot(
        self,
        labels: xr.DataArray | xr.Dataset | str,
        kind: PlotKind = "map",
        ax: "Axes | None" = None,
        *,
        variable: str | None = None,
        names: Names | None = None,
    ) -> "Axes":
        """Draw the regimes. It needs Matplotlib, which the ``plot`` extra installs.

        Parameters
        ----------
        labels : xarray.DataArray, str or xarray.Dataset
            The result of :meth:`cluster`, or the name of the variable that holds it.
            The kinds ``"sweep"`` and ``"bic"`` take the result of :meth:`sweep`.
        kind : str
            ``"map"``; the shares in the ``"months"``; ``"profiles"`` of temperature,
            or of ``"salinity"``, as medians within their 5th and 95th percentiles;
            ``"ts"``; the planes of the paper's Fig. 2,
            ``"commutators"`` ([P,T] and [P,S]), ``"commutators_pt_st"`` and
            ``"commutators_ps_st"``. Of a sweep, all its scores with ``"sweep"``, or
            ``"bic"`` alone.
        ax : matplotlib.axes.Axes, optional
            By default, those of a new figure. A map accepts cartopy's.
        variable : str, optional
            The variable that ``"profiles"`` draws, in place of temperature.
        names : dict, optional
            The variable to read for any quantity, as in ``{"latitude": "nav_lat"}``.

        Returns
        -------
        matplotlib.axes.Axes
            The axes that were drawn on.

        Examples
        --------
        >>> import xocluster as xoc
        >>> xoc.samples.profiles().signature.plot("true_regime", "ts").get_ylabel()
        'Temperature (°C)'
        """
        return plots.plot(self._ds, labels, kind, ax, variable, names)
