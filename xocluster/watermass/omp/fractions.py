"""Fractions on the caller's own samples, and their spread."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from xocluster.cf import Names
from xocluster.errors import InputError, warn
from xocluster.kernels.threads import stop_if_asked
from xocluster.parallel import checked, is_lazy
from xocluster.results import (
    aligned,
    flag_attrs,
    name_coordinates,
    on_samples,
    provenance,
)
from xocluster.watermass.by_name import (
    GivenFractions,
    finish_fractions,
    mass_coordinates,
)
from xocluster.watermass.features import OXYGEN, PerSample, Samples, tracer_coordinates
from xocluster.watermass.omp.mixing_model import (
    MixingModel,
    Observed,
    perturbed_fractions,
    solve,
)
from xocluster.watermass.omp.offsets import Adjustments
from xocluster.watermass.omp.posing import (
    aliases_of,
    by_tracer,
    mixing_model,
    spreads_of,
)
from xocluster.watermass.omp.tracers import known_of
from xocluster.watermass.options import MOST_FACTOR, Options

MOST_ML_PER_LITRE = 15  # of oxygen, in any sea water
OUTPUTS = {
    "fraction": PerSample(("source",), "f8", "fraction of the water mass"),
    "fraction_min": PerSample(("source",), "f8", "least fraction that fits"),
    "fraction_max": PerSample(("source",), "f8", "greatest fraction that fits"),
    "subtype_fraction": PerSample(("part",), "f8", "fraction of the subtype"),
    "mixture": PerSample((), "i4", "place in mixtures of the best set", ""),
    "mass_residual": PerSample((), "f8", "sum of the fractions minus 1"),
    "weight": PerSample(("constraint",), "f8", "weight as given", ""),
    "penalty": PerSample(("source",), "f8", "penalty as given"),
    "remineralization": PerSample(
        ("process",), "f8", "sum of the terms δ", "umol kg-1"
    ),
    "residual": PerSample(("constraint",), "f8", "model minus observation", ""),
    "misfit": PerSample((), "f8", "weighted sum of squared residuals"),
    "n_tracers": PerSample((), "i1", "tracers that the sample has"),
    "ambiguous": PerSample((), "?", "other fractions fit as well", ""),
    "poor_fit": PerSample((), "?", "beyond the end members' reach", ""),
}
SPREAD_OUTPUTS = {
    "fraction_mean": PerSample(("source",), "f8", "mean fraction over the draws"),
    "fraction_std": PerSample(("source",), "f8", "its standard deviation"),
}


@dataclass(frozen=True)
class Job:
    """A mixing model, and the samples that it is put to."""

    ds: xr.Dataset
    mixing: MixingModel
    samples: Samples
    variables: list[xr.Variable]  # the columns of `Observed`
    parameters: dict[str, Any]

    def run(
        self,
        call: str,
        work: Callable,
        outputs: Mapping[str, PerSample],
        *resolved: Any,
    ) -> xr.Dataset:
        """Apply ``work(incomplete, mixing, rows)`` to every block of samples."""
        mixing, end_members = self.mixing, self.mixing.end_members
        sizes = {
            "source": len(end_members.names),
            "part": len(end_members.subtypes),
            "constraint": len(mixing.tracers),
            "process": len(mixing.groups),
        }
        block = partial(work, incomplete := self.parameters["incomplete"])
        variables = self.samples.map(block, self.variables, outputs, sizes, mixing)
        coords = mass_coordinates(end_members.names)
        if "subtype_fraction" in outputs:
            coords |= name_coordinates(end_members.subtypes, "subtype", "part")
        if "residual" in outputs:
            coords |= tracer_coordinates(mixing.tracers, self.variables)
        attrs = provenance(*resolved, self.parameters)
        result = on_samples(self.ds, variables, f"Water-mass {call}", attrs, coords)
        fix = "" if incomplete else "pass incomplete=True, or give it a weight of 0"
        advice = {"if_missing": fix, "otherwise": self._why_unsolved()}
        return finish_fractions(self.ds, self.samples, result, **advice)

    def _why_unsolved(self) -> str:
        """What can keep a sample that has its tracers from being solved."""
        end_members, causes = self.mixing.end_members, []
        if end_members.density is not None:
            span = "{:g} to {:g}".format(*end_members.classes[0][[0, -1]])
            causes.append(f"have no end member at their σ₀ (the table covers {span})")
        if self.mixing.varying:
            causes.append("have no weights (check weights for NaN and 0)")
        if self.parameters["penalties"] or not causes:
            causes.append("have every mass ruled out (check penalties for NaN and inf)")
        return ", or ".join(causes)


def _observed(mixing: MixingModel, rows: np.ndarray) -> Observed:
    """A block of samples, once its penalties and weights are checked."""
    observed = Observed.split(mixing, rows)
    if (observed.penalties < 0).any():
        raise InputError("penalties must not be negative; use 0 for no penalty.")
    if (observed.penalties[np.isfinite(observed.penalties)] > MOST_FACTOR).any():
        raise InputError(f"penalties over {MOST_FACTOR:g} must be given as numpy.inf.")
    if ((observed.weights < 0) | (observed.weights > MOST_FACTOR)).any():
        raise InputError(
            f"weights must be finite and not negative, and at most {MOST_FACTOR:g}; 0 "
            "leaves one out."
        )
    return observed


def make_job(
    ds: xr.Dataset,
    options: Options,
    table: Any,
    weights: Any,
    mixtures: Any,
    penalties: Any,
    offsets: Any,
    names: Names | None,
) -> Job:
    """The job that a call's options describe."""
    mixing, varying = mixing_model(ds, options, names, table, weights, mixtures)
    adjustments = None if offsets is None else Adjustments.of(offsets)
    return _job(ds, mixing, varying, penalties, adjustments, options.incomplete, names)


def _job(
    ds: xr.Dataset,
    mixing: MixingModel,
    weights: Mapping[str, xr.DataArray],
    penalties: Any,
    adjustments: Adjustments | None,
    incomplete: bool,
    names: Names | None,
) -> Job:
    """Find the model's tracers in the Dataset; `weights` are those that vary."""
    samples = Samples(ds, mixing.tracers, names)
    variables = [
        samples.tracer(name, may_be_empty=incomplete) for name in mixing.tracers
    ]
    if OXYGEN in mixing.tracers:
        place = mixing.tracers.index(OXYGEN)
        variables[place] = _checked_oxygen(
            variables[place], mixing, OXYGEN in samples.unitless
        )
    if adjustments:
        variables = adjustments.applied(ds, samples.sizes, mixing.tracers, variables)
    if mixing.end_members.density is not None:
        variables.append(samples.density())
    for name in mixing.varying:
        variables.append(
            _numbers(ds, f"weights[{name!r}]", weights[name], samples.sizes)
        )
    penalties = {} if penalties is None else penalties
    variables += _penalties(ds, penalties, mixing.end_members.names, samples.sizes)
    parameters = mixing.parameters() | {
        "penalties": sorted(penalties.keys()),
        "offsets": adjustments and adjustments._asdict(),
        "incomplete": incomplete,
        "names": samples.names,
    }
    return Job(ds, mixing, samples, variables, parameters)


def job_that_made(
    ds: xr.Dataset, fractions: GivenFractions, names: Names | None
) -> Job | None:
    """The job again, if the fractions are OMP's and hold all that it was given."""
    result, masses = fractions.result, fractions.masses
    if "redfield" not in (parameters := fractions.parameters):
        return None
    mixing = MixingModel.recorded(parameters)
    kept = {"weight": mixing.varying, "penalty": parameters["penalties"]}
    needed = {"residual", "n_tracers", *(name for name in kept if kept[name])}
    is_whole = needed <= set(result) and result.tracer.values.tolist() == mixing.tracers
    if not is_whole or set(mixing.end_members.names) != set(masses):
        return None
    mixing = replace(mixing, end_members=mixing.end_members.only(masses))
    result = result.reset_coords(drop=True)
    weights = {
        tracer: result.weight.isel(constraint=mixing.tracers.index(tracer), drop=True)
        for tracer in mixing.varying
    }
    penalties = {
        mass: result.penalty.isel(source=masses.index(mass))
        for mass in parameters["penalties"]
    }
    names = fractions.names(ds, names)
    offsets, incomplete = parameters.get("offsets"), parameters["incomplete"]
    adjustments = Adjustments(**offsets) if offsets else None
    return _job(ds, mixing, weights, penalties, adjustments, incomplete, names)


def _checked_oxygen(
    oxygen: xr.Variable, mixing: MixingModel, is_unitless: bool
) -> xr.Variable:
    """Oxygen without units is taken as µmol/kg, unless it looks like ml/l."""
    end_members = mixing.end_members
    is_table_low = end_members.values[OXYGEN].max() <= MOST_ML_PER_LITRE
    doubt_samples = is_unitless and (mixing.preset is not None or not is_table_low)
    doubt_table = is_table_low and OXYGEN in end_members.unitless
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
    ds: xr.Dataset, penalties: Any, masses: list[str], sizes: Mapping
) -> list[xr.Variable]:
    is_mapping = isinstance(penalties, Mapping | pd.Series)
    if not is_mapping or not set(penalties.keys()) <= set(masses):
        raise InputError(
            f"penalties must map water masses ({', '.join(masses)}) to numbers or "
            "DataArrays on the samples."
        )
    return [
        _numbers(
            ds, f"penalties[{name!r}]", xr.DataArray(penalties.get(name, 0.0)), sizes
        )
        for name in (masses if len(penalties) else ())
    ]


def _numbers(
    ds: xr.Dataset, option: str, array: xr.DataArray, sizes: Mapping
) -> xr.Variable:
    if array.dtype.kind not in "fiu":
        raise InputError(
            f"{option} must be numbers. From a mask, make them as in "
            "xarray.where(mask, numpy.inf, 0)."
        )
    return aligned(ds, option, array, sizes)


def fractions(job: Job, options: Options) -> xr.Dataset:
    """The solution for every sample."""
    mixing = job.mixing
    applies = {
        "fraction_min": options.bounds,
        "fraction_max": options.bounds,
        "subtype_fraction": mixing.end_members.has_subtypes,
        "mixture": mixing.mixtures,
        "mass_residual": mixing.mass_weight,
        "weight": mixing.varying,
        "penalty": job.parameters["penalties"],
    }
    outputs = {name: OUTPUTS[name] for name in OUTPUTS if applies.get(name, True)}
    if len(mixing.groups) < 2:
        outputs["remineralization"] = outputs["remineralization"]._replace(dims=())
    work = partial(_fractions, options.tolerance, options.bounds)
    result = job.run("fractions", work, outputs, options)
    result.fraction.attrs["ancillary_variables"] = "ambiguous poor_fit"
    if mixing.mixtures:
        meanings = [*map("+".join, mixing.mixtures)]
        result.mixture.attrs.update(
            flag_attrs(meanings, np.int32), valid_min=np.int32(0)
        )
    if not is_lazy(result.misfit.variable):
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
    incomplete: bool,
    mixing: MixingModel,
    rows: np.ndarray,
) -> dict[str, np.ndarray]:
    observed = _observed(mixing, rows)
    solution = solve(mixing, observed, incomplete, bounds=bounds)
    result = solution._asdict() | {
        "n_tracers": (~np.isnan(observed.tracers)).sum(axis=1),
        "poor_fit": solution.departure > tolerance,
        "penalty": observed.penalties,
    }
    if mixing.mass_weight:
        result["mass_residual"] = solution.fraction.sum(axis=1) - 1
    if mixing.varying:
        result["weight"] = observed.weights_in(mixing)
    if len(mixing.groups) < 2:  # which makes no dimension
        total = solution.remineralization.sum(axis=1)
        result["remineralization"] = np.where(np.isnan(solution.misfit), np.nan, total)
    if bounds:
        result["fraction_min"], result["fraction_max"] = solution.bounds.swapaxes(0, 1)
    return result


def uncertainty(
    job: Job, spread: Any, noise: Any, options: Options, names: Names | None
) -> xr.Dataset:
    """The mean and spread of the fractions over perturbed models."""
    mixing, random = job.mixing, np.random.default_rng(options.seed)
    aliases = aliases_of(job.ds, names)
    spreads = spreads_of(mixing, spread, aliases)
    noises = {name: known_of(name).noise for name in mixing.tracers}
    noises |= by_tracer(
        "noise", {} if noise is None else noise, mixing.tracers, aliases
    )
    # A subtype moves as one at all densities.
    back, mixings = np.argsort(mixing.order)[mixing.end_members.subtype_numbers], []
    for _ in range(options.draws):
        values, weights = dict(mixing.end_members.values), {}
        for name, weight in mixing.weights.items():
            shifts = random.standard_normal(len(mixing.order))[back]
            # To a sample, its own error is the same as one in all of the end members.
            error = random.normal(0, noises[name])
            values[name] = values[name] + spreads.get(name, 0) * shifts + error
            weights[name] = weight * random.lognormal(0, options.weight_spread)
        end_members = replace(mixing.end_members, values=values)
        mixings.append(replace(mixing, end_members=end_members, weights=weights))
    recorded = {name: np.asarray(values).tolist() for name, values in spreads.items()}
    work = partial(_spread, mixings)
    resolved = {"spread": recorded, "noise": noises}
    return job.run("uncertainty", work, SPREAD_OUTPUTS, options, resolved)


def _spread(
    draws: list[MixingModel], incomplete: bool, mixing: MixingModel, rows: np.ndarray
) -> dict[str, Any]:
    drawn = perturbed_fractions(mixing, draws, _observed(mixing, rows), incomplete)
    mean: Any = 0.0
    squares: Any = 0.0
    for count, fraction in enumerate(drawn, 1):  # Welford's running variance
        stop_if_asked()
        before = fraction - mean
        mean = mean + before / count
        squares = squares + before * (fraction - mean)
    return {"fraction_mean": mean, "fraction_std": np.sqrt(squares / (len(draws) - 1))}
