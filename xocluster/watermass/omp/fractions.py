"""Fractions on the caller's own samples, and their spread."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from xocluster.cf import QUANTITIES, Names
from xocluster.errors import InputError, MissingQuantityError, warn
from xocluster.parallel import checked, stays_lazy
from xocluster.results import aligned, on_samples, provenance
from xocluster.watermass.by_name import GivenFractions
from xocluster.watermass.features import OXYGEN, PerSample, Samples, finished
from xocluster.watermass.omp.end_members import flag_meanings, name_coordinate
from xocluster.watermass.omp.mixing_model import MixingModel, Observed, solve
from xocluster.watermass.options import Options

MOST_ML_PER_LITRE = 15  # of oxygen, in any sea water
MASS_SHARE = 0.2  # of the tolerance, by which fractions may miss 1: by default 5%
FRACTION = PerSample(("source",), "f8", "fraction of the water mass")


@dataclass(frozen=True)
class Job:
    """A mixing model, and the samples that it is put to."""

    ds: xr.Dataset
    mixing: MixingModel
    samples: Samples
    variables: list[xr.Variable]  # the columns of `Observed`
    parameters: dict[str, Any]

    def run(
        self, call: str, work: Callable, outputs: Mapping[str, PerSample], **more: Any
    ) -> xr.Dataset:
        """Apply ``work(mixing, observed, incomplete)`` to every sample."""
        mixing, members = self.mixing, self.mixing.members
        sizes = {
            "source": len(members.names),
            "part": len(members.subtypes),
            "constraint": len(mixing.tracers),
            "process": len(mixing.groups),
        }
        block = partial(_on_rows, work, self.parameters["incomplete"])
        variables = self.samples.map(block, self.variables, outputs, sizes, mixing)
        coords = {"water_mass": name_coordinate(members.names)}
        if "subtype_fraction" in outputs:
            coords["subtype"] = name_coordinate(members.subtypes, "part", "subtype")
        if "residual" in outputs:
            coords |= self.tracer_coordinates()
        attrs = provenance(self.parameters | more)
        result = on_samples(self.ds, variables, f"Water-mass {call}", attrs, coords)
        return finished(
            self.ds,
            self.samples,
            result,
            if_missing=""
            if self.parameters["incomplete"]
            else "pass incomplete=True, or give it a weight of 0",
            otherwise=self._why_unsolved(),
        )

    def _why_unsolved(self) -> str:
        """What can keep a sample that has its tracers from being solved."""
        members, causes = self.mixing.members, []
        if members.density is not None:
            span = "{:g} to {:g}".format(*members.classes[0][[0, -1]])
            causes.append(f"have no end member at their σ₀ (the table covers {span})")
        if self.mixing.varying:
            causes.append("have no weights (check weights for NaN and 0)")
        if self.parameters["penalties"] or not causes:
            causes.append("have every mass ruled out (check penalties for NaN and inf)")
        return ", or ".join(causes)

    def tracer_coordinates(self) -> dict[str, xr.Variable]:
        """The names of the tracers along `constraint`, and their units."""
        tracers = self.mixing.tracers
        units = [each.attrs.get("units", "") for each in self.variables[: len(tracers)]]
        return {
            "tracer": name_coordinate(tracers, "constraint", "tracer"),
            "tracer_units": name_coordinate(units, "constraint", "its units"),
        }


def _on_rows(
    work: Callable, incomplete: bool, mixing: MixingModel, rows: np.ndarray
) -> dict[str, np.ndarray]:
    observed = Observed.split(mixing, rows)
    if (observed.penalties < 0).any():
        raise InputError("penalties must not be negative; use 0 for no penalty.")
    if ((observed.weights < 0) | np.isinf(observed.weights)).any():
        raise InputError("weights must be finite and not negative; 0 leaves one out.")
    return work(mixing, observed, incomplete)


def make_job(
    ds: xr.Dataset,
    mixing: MixingModel,
    weights: Mapping[str, xr.DataArray],
    penalties: Any,
    incomplete: bool,
    names: Names | None,
) -> Job:
    """Find the model's tracers in the Dataset; `weights` are those that vary."""
    samples = Samples(ds, mixing.tracers, names)
    variables = [_tracer(samples, name, incomplete) for name in mixing.tracers]
    if OXYGEN in mixing.tracers:
        place = mixing.tracers.index(OXYGEN)
        variables[place] = _checked_oxygen(
            variables[place], mixing, OXYGEN in samples.unitless
        )
    if mixing.members.density is not None:
        variables.append(samples.density())
    for name in mixing.varying:
        variables.append(
            _numbers(ds, f"weights[{name!r}]", weights[name], samples.sizes)
        )
    if penalties:
        variables += _penalties(ds, penalties, mixing.members.names, samples.sizes)
    parameters = mixing.parameters() | {
        "penalties": sorted(penalties or ()),
        "incomplete": incomplete,
        "names": samples.names,
    }
    return Job(ds, mixing, samples, variables, parameters)


def job_that_made(
    ds: xr.Dataset, taken: GivenFractions, names: Names | None
) -> Job | None:
    """The job again, if the fractions are OMP's and hold all that it was given."""
    given, parameters = taken.given, taken.parameters
    if "redfield" not in parameters:
        return None
    mixing = MixingModel.recorded(parameters)
    kept = {"weight": mixing.varying, "penalty": parameters["penalties"]}
    needed = {"residual", *(name for name in kept if kept[name])}
    is_whole = needed <= set(given) and given.tracer.values.tolist() == mixing.tracers
    if not is_whole or mixing.members.names != taken.masses:
        return None
    weights, penalties = (
        {
            each: given[name].isel({dim: order.index(each)}).reset_coords(drop=True)
            for each in kept[name]
        }
        for name, dim, order in (
            ("weight", "constraint", mixing.tracers),
            ("penalty", "source", taken.masses),
        )
    )
    names = taken.names(ds, names)
    return make_job(ds, mixing, weights, penalties, parameters["incomplete"], names)


def _tracer(samples: Samples, name: str, may_be_empty: bool) -> xr.Variable:
    try:
        return samples[name]
    except MissingQuantityError:
        if may_be_empty and samples.resolver.finder.candidates(name):
            return xr.Variable((), np.nan, QUANTITIES[name].attrs)
        raise


def _checked_oxygen(
    oxygen: xr.Variable, mixing: MixingModel, is_unitless: bool
) -> xr.Variable:
    """Oxygen without units is taken as µmol/kg, unless it looks like ml/l."""
    members = mixing.members
    is_table_low = members.values[OXYGEN].max() <= MOST_ML_PER_LITRE
    doubt_samples = is_unitless and (mixing.preset is not None or not is_table_low)
    doubt_table = is_table_low and OXYGEN in members.unitless
    if not (doubt_samples or doubt_table):
        return oxygen
    return checked(oxygen, partial(_require_micromoles, doubt_samples, doubt_table))


def _require_micromoles(
    doubt_samples: bool, doubt_table: bool, oxygen: np.ndarray
) -> None:
    if len(oxygen) and doubt_samples and oxygen.max() <= MOST_ML_PER_LITRE:
        raise InputError(
            f"The samples' oxygen has no units and reaches only {oxygen.max():.3g}, so "
            "it could be in ml/l. Set its attrs['units'] to 'ml/l' or 'umol/kg'."
        )
    if len(oxygen) and doubt_table and np.median(oxygen) > 2 * MOST_ML_PER_LITRE:
        raise InputError(
            "The end members' oxygen has no units and is far below the samples'. State "
            "them in its heading, as 'oxygen (ml/l)' or 'oxygen (umol/kg)'."
        )


def _penalties(
    ds: xr.Dataset, given: Any, masses: list[str], sizes: Mapping
) -> list[xr.Variable]:
    if not isinstance(given, Mapping) or not set(given) <= set(masses):
        raise InputError(
            f"penalties must map water masses ({', '.join(masses)}) to numbers or "
            "DataArrays on the samples."
        )
    return [
        _numbers(ds, f"penalties[{name!r}]", xr.DataArray(given.get(name, 0.0)), sizes)
        for name in masses
    ]


def _numbers(
    ds: xr.Dataset, option: str, given: xr.DataArray, sizes: Mapping
) -> xr.Variable:
    if given.dtype.kind not in "fiu":
        raise InputError(
            f"{option} must be numbers. From a mask, make them as in "
            "xarray.where(mask, numpy.inf, 0)."
        )
    return aligned(ds, option, given, sizes)


def fractions(job: Job, options: Options) -> xr.Dataset:
    """The solution for every sample."""
    outputs = {"fraction": FRACTION}
    tolerance = options.tolerance
    bounds = options.bounds
    if bounds:
        outputs["fraction_min"] = FRACTION._replace(
            long_name="least fraction that fits"
        )
        outputs["fraction_max"] = FRACTION._replace(
            long_name="greatest fraction that fits"
        )
    mixing = job.mixing
    if mixing.members.has_subtypes:
        outputs["subtype_fraction"] = PerSample(
            ("part",), "f8", "fraction of the subtype"
        )
    if mixing.mixtures:
        outputs["mixture"] = PerSample(
            (), "i4", "place in mixtures of the best set", ""
        )
    if mixing.mass_weight:
        outputs["mass_residual"] = PerSample((), "f8", "sum of the fractions minus 1")
    if mixing.varying:
        outputs["weight"] = PerSample(("constraint",), "f8", "weight as given", "")
    if job.parameters["penalties"]:
        outputs["penalty"] = PerSample(("source",), "f8", "penalty as given")
    dims = ("process",) if len(job.mixing.groups) > 1 else ()
    outputs |= {
        "remineralization": PerSample(dims, "f8", "sum of the terms δ", "umol kg-1"),
        "residual": PerSample(("constraint",), "f8", "model minus observation", ""),
        "misfit": PerSample((), "f8", "weighted sum of squared residuals"),
        "n_tracers": PerSample((), "i1", "tracers that the sample has"),
        "ambiguous": PerSample((), "?", "other fractions fit as well", ""),
        "poor_fit": PerSample((), "?", "beyond the end members' reach", ""),
    }
    work = partial(_fractions, tolerance, bounds)
    result = job.run("fractions", work, outputs, tolerance=tolerance, bounds=bounds)
    result.fraction.attrs["ancillary_variables"] = "ambiguous poor_fit"
    if mixing.mixtures:
        result.mixture.attrs |= {
            "flag_values": np.arange(len(mixing.mixtures), dtype=np.int32),
            "flag_meanings": flag_meanings(map("+".join, mixing.mixtures)),
            "valid_min": np.int32(0),
        }
    if not stays_lazy():
        counts, n_solved = result.n_tracers, int(result.misfit.count())
        lacking = (counts > 0) & (counts < len(job.mixing.tracers))
        result.attrs["n_incomplete"] = int(lacking.sum())
        if (n_poor := int(result.poor_fit.sum())) > n_solved / 2:
            warn(
                f"{n_poor} of {n_solved} samples lie beyond the end members' reach. "
                "Check the table's values and units; the residuals show which tracer."
            )
    return result


def _fractions(
    tolerance: float,
    bounds: bool,
    mixing: MixingModel,
    observed: Observed,
    incomplete: bool,
) -> dict[str, np.ndarray]:
    found = solve(mixing, observed, incomplete, bounds=bounds)
    result = found._asdict() | {
        "n_tracers": (~np.isnan(observed.tracers)).sum(axis=1),
        "poor_fit": found.departure > tolerance,
        "penalty": observed.penalties,
    }
    if mixing.mass_weight:
        result["mass_residual"] = excess = found.fraction.sum(axis=1) - 1
        result["poor_fit"] |= np.abs(excess) > MASS_SHARE * tolerance
    if mixing.varying:
        result["weight"] = np.tile([*mixing.weights.values()], (len(found.misfit), 1))
        result["weight"][:, [*map(mixing.tracers.index, mixing.varying)]] = (
            observed.weights
        )
    if len(mixing.groups) < 2:  # which makes no dimension
        result["remineralization"] = found.remineralization.sum(1) + 0 * found.misfit
    if bounds:
        result["fraction_min"], result["fraction_max"] = found.bounds.swapaxes(0, 1)
    return result


def uncertainty(job: Job, spreads: Mapping[str, Any], options: Options) -> xr.Dataset:
    """The mean and spread of the fractions over perturbed models."""
    mixing, random = job.mixing, np.random.default_rng(options.seed)
    # A subtype moves as one at all densities.
    back, mixings = np.argsort(mixing.order)[mixing.members.subtype_numbers], []
    for _ in range(options.draws):
        values, weights = dict(mixing.members.values), {}
        for name, weight in mixing.weights.items():
            shifts = random.standard_normal(len(mixing.order))[back]
            values[name] = values[name] + spreads.get(name, 0) * shifts
            weights[name] = weight * random.lognormal(0, options.weight_spread)
        members = replace(mixing.members, values=values)
        mixings.append(replace(mixing, members=members, weights=weights))
    outputs = {
        "fraction_mean": FRACTION._replace(long_name="mean fraction over the draws"),
        "fraction_std": FRACTION._replace(long_name="its standard deviation"),
    }
    chosen = {
        "spread": {name: np.asarray(each).tolist() for name, each in spreads.items()},
        **options.recorded("weight_spread draws seed"),
    }
    return job.run("uncertainty", partial(_spread, mixings), outputs, **chosen)


def _spread(mixings: list[MixingModel], _: MixingModel, *arrays: Any) -> dict[str, Any]:
    mean: Any = 0.0
    squares: Any = 0.0
    for count, mixing in enumerate(mixings, 1):  # Welford's running variance
        fraction = solve(mixing, *arrays).fraction
        before = fraction - mean
        mean = mean + before / count
        squares = squares + before * (fraction - mean)
    return {
        "fraction_mean": mean,
        "fraction_std": np.sqrt(squares / (len(mixings) - 1)),
    }
