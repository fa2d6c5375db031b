"""The public methods of ``Dataset.signature``."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, get_args

import xarray as xr

from xocluster.cf import Names
from xocluster.errors import InputError
from xocluster.geometry import Columns
from xocluster.options import one_of, whole_number
from xocluster.results import Accessor
from xocluster.signature import features, plots, reconstruction, summary
from xocluster.signature.features import find_columns
from xocluster.signature.mixture import counting
from xocluster.signature.mixture import model as cluster
from xocluster.signature.mixture.model import Model, fit_model
from xocluster.signature.options import METHOD, Options
from xocluster.signature.plots import PlotKind

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@xr.register_dataset_accessor("signature")
class SignatureAccessor(Accessor):
    """Classify profiles, or the columns of a grid, by the shape of their T/S path.

    :meth:`reconstruct` and :meth:`sample` are called on a model, and the rest on
    data. Those take ``names``, which maps quantities to variables.
    """

    @METHOD.call
    def features(
        self,
        *,
        order: int = Options.order,
        variables: Sequence[str] | None = None,
        pressure_range: tuple[float, float] | None = None,
        basis: str = Options.basis,
        salinity: bool = Options.salinity,
        max_start: float = Options.max_start,
        max_gap: float | None = None,
        engine: str = Options.engine,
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
            The variable to use for a quantity, or for ``"profile"``.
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
        options = Options(
            order,
            pressure_range,
            basis,
            salinity,
            max_start,
            max_gap,
            engine,
            variables=variables,
        )
        return features.features(self._ds, options, names)

    @METHOD.call
    def fit(
        self,
        *,
        n_clusters: int | Iterable[int] | None = None,
        order: int = Options.order,
        variables: Sequence[str] | None = None,
        pressure_range: tuple[float, float] | None = None,
        basis: str = Options.basis,
        salinity: bool = Options.salinity,
        max_start: float = Options.max_start,
        max_gap: float | None = None,
        standardize: bool = Options.standardize,
        regularization: float = Options.regularization,
        restarts: int = Options.restarts,
        engine: str = Options.engine,
        names: Names | None = None,
        seed: int = 0,
        progress: bool | None = None,
    ) -> xr.Dataset:
        """Fit a Gaussian mixture to the features.

        Parameters
        ----------
        n_clusters : int or list of int, optional
            From a list, the greatest at which all the regimes are distinct. By default,
            from 1 to 12. A warning says if the data support no one number.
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
        standardize : bool
            Scale each feature to unit variance, and keep only the directions in
            which features vary (for levels, 99.9% of the variance). False fits
            the raw features, as the paper does.
        regularization : float
            Added to each cluster's variances. Use 1e-6 with raw features.
        restarts : int
            Starts to try, on a sample of up to 10,000 profiles.
        engine : {"fast", "esig"}
            They agree. The second needs the ``esig`` extra.
        names : dict, optional
            The variable to read for a quantity; for ``"profile"``; or for
            ``"platform"``, which says which float each profile is from.
        seed : int
            Fixes that sample and the starts.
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
        options = Options(
            order=order,
            variables=variables,
            pressure_range=pressure_range,
            basis=basis,
            salinity=salinity,
            max_start=max_start,
            max_gap=max_gap,
            standardize=standardize,
            regularization=regularization,
            restarts=restarts,
            engine=engine,
            seed=seed,
        )
        counts = Options.counts(n_clusters).values
        columns, options = find_columns(self._ds, options, names)
        return fit_model(columns, options, counts, names)[0].to_dataset()

    @METHOD.call
    def cluster(
        self,
        *,
        model: xr.Dataset | None = None,
        names: Names | None = None,
        progress: bool | None = None,
        **fit_options: Any,
    ) -> xr.DataArray:
        """Label each profile with its most probable regime.

        Parameters
        ----------
        model : xarray.Dataset, optional
            From :meth:`fit`, fresh or reloaded; dask input then stays lazy.
        names : dict, optional
            The variable to read for each quantity, as in ``{"temperature": "t090C"}``.
            By default they are found by their metadata, or are those that made the
            labels.
        progress : bool, optional
            Force the progress bar on or off. By default a terminal or notebook has one.
        **fit_options
            Without a model, any options of :meth:`fit`, which then runs.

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
        if model is not None and fit_options:
            raise InputError(
                f"The model has fixed {', '.join(fit_options)}. Pass the model alone, "
                "or pass the options to fit()."
            )
        if model is not None:
            return cluster.regimes(*self._with(model, names))
        counts = Options.counts(fit_options.pop("n_clusters", None)).values
        return cluster.fitted_regimes(self._ds, Options(**fit_options), counts, names)

    @METHOD.call
    def probability(
        self,
        model: xr.Dataset,
        *,
        names: Names | None = None,
        progress: bool | None = None,
    ) -> xr.DataArray:
        """Each profile's probability of each regime, along ``cluster``; lazily.

        It is 0 for every regime where the label is −1.

        Parameters
        ----------
        model : xarray.Dataset
            The result of :meth:`fit`, fresh or reloaded.
        names : dict, optional
            The variable to read for each quantity, as in ``{"temperature": "t090C"}``.
            By default they are found by their metadata, or are those that made the
            labels.
        progress : bool, optional
            Force the progress bar on or off. By default a terminal or notebook has one.

        Examples
        --------
        >>> import xocluster as xoc
        >>> argo = xoc.samples.profiles()
        >>> argo.signature.probability(argo.signature.fit(n_clusters=5)).dims
        ('profile', 'cluster')
        """
        return cluster.probability(*self._with(model, names))

    @METHOD.call
    def robustness(
        self,
        model: xr.Dataset,
        *,
        names: Names | None = None,
        progress: bool | None = None,
    ) -> xr.DataArray:
        """How sure each label is: (K·p − 1)/(K − 1) for its probability p; lazily.

        It is 0 where the label is −1.

        Parameters
        ----------
        model : xarray.Dataset
            The result of :meth:`fit`, fresh or reloaded.
        names : dict, optional
            The variable to read for each quantity, as in ``{"temperature": "t090C"}``.
            By default they are found by their metadata, or are those that made the
            labels.
        progress : bool, optional
            Force the progress bar on or off. By default a terminal or notebook has one.

        Examples
        --------
        >>> import xocluster as xoc
        >>> argo = xoc.samples.profiles()
        >>> float(argo.signature.robustness(argo.signature.fit(n_clusters=5)).max())
        1.0
        """
        return cluster.robustness(*self._with(model, names))

    @METHOD.call
    def log_likelihood(
        self,
        model: xr.Dataset,
        *,
        names: Names | None = None,
        progress: bool | None = None,
    ) -> xr.DataArray:
        """Each profile's log-likelihood; a low one fits no regime well. Lazy too.

        Parameters
        ----------
        model : xarray.Dataset
            The result of :meth:`fit`, fresh or reloaded.
        names : dict, optional
            The variable to read for each quantity, as in ``{"temperature": "t090C"}``.
            By default they are found by their metadata, or are those that made the
            labels.
        progress : bool, optional
            Force the progress bar on or off. By default a terminal or notebook has one.

        Examples
        --------
        >>> import xocluster as xoc
        >>> argo = xoc.samples.profiles()
        >>> argo.signature.log_likelihood(argo.signature.fit(n_clusters=5)).dims
        ('profile',)
        """
        return cluster.log_likelihood(*self._with(model, names))

    @METHOD.call
    def sweep(
        self,
        *,
        n_clusters: Iterable[int] | int | None = None,
        order: Iterable[int] | int = Options.order,
        names: Names | None = None,
        progress: bool | None = None,
        **fit_options: Any,
    ) -> xr.Dataset:
        """Score what :meth:`fit` would find at each setting.

        Parameters
        ----------
        n_clusters : list of int, or int, optional
            The numbers of regimes to try; by default, 1 to 12.
        order : list of int, or int
            The orders to try. Their likelihoods are not comparable with each other.
        names : dict, optional
            The variable to read for each quantity, as in ``{"temperature": "t090C"}``.
            By default they are found by their metadata, or are those that made the
            labels.
        progress : bool, optional
            Force the progress bar on or off. By default a terminal or notebook has one.
        **fit_options
            Any other options of :meth:`fit`.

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
        counts, orders = Options.counts(n_clusters), Options.sweeping("order", order)
        return counting.sweep(self._ds, Options(**fit_options), counts, orders, names)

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
            The variable to read for each quantity, as in ``{"temperature": "t090C"}``.
            By default they are found by their metadata, or are those that made the
            labels.
        progress : bool, optional
            Force the progress bar on or off. By default a terminal or notebook has one.

        Returns
        -------
        xarray.Dataset
            ``n_samples`` (or ``n_profiles``); their ``share``, which on a grid is by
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
        self, n: int, *, seed: int = 0, progress: bool | None = None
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
        n, seed = whole_number("n", n, least=1), Options(seed=seed).seed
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
            The variable to read for each quantity, as in ``{"temperature": "t090C"}``.
            By default they are found by their metadata, or are those that made the
            labels.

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
        one_of("kind", kind, get_args(PlotKind))
        return plots.plot(self._ds, labels, kind, ax, variable, names)

    def _with(self, model: xr.Dataset, names: Names | None) -> tuple[Columns, Model]:
        fitted = Model.from_dataset(model)
        return find_columns(self._ds, fitted.options, names)[0], fitted
