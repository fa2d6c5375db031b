"""Scores over a grid of `eps` and `min_points`."""

from dataclasses import replace
from functools import partial

import numpy as np
import xarray as xr

from xocluster.cf import Names
from xocluster.options import Swept
from xocluster.otse.cluster import dbscan
from xocluster.otse.features import field_for
from xocluster.otse.field import Lattice
from xocluster.otse.options import Options
from xocluster.otse.threshold import find_limits, screened
from xocluster.parallel import Output, computed
from xocluster.results import NOISE, provenance, sweep_table

SCORES = {
    "n_clusters": ("number of structures", "1"),
    "noise_fraction": ("share of the candidates in no structure", "1"),
    "largest_fraction": ("share of the candidates in the largest structure", "1"),
}


def sweep(
    ds: xr.Dataset, options: Options, radii: Swept, sizes: Swept, names: Names | None
) -> xr.Dataset:
    """Score every pair of `eps` and `min_points`, at each step."""
    field, options = field_for(ds, options, names)
    if field.tally is None and field.losses:  # the scores are not lazy, so they count
        field = replace(field, tally=field.losses.tally())
    field.report_left_out()
    if not field.is_lazy:  # so that the values of eps are spread over the workers
        field = field.chunked()
    variables = [field.values, find_limits(field, options).compute()]
    output = Output({"min_points": len(sizes.values), "_score": len(SCORES)})
    works = {
        eps: partial(_scores, replace(options.for_tasks(), eps=eps), sizes.values)
        for eps in radii.values
    }
    found = computed({eps: field.map(works[eps], variables, output) for eps in works})
    axes = {
        "eps": (radii, "radius, in cells", "1"),
        "min_points": (sizes, "least candidates within it", "1"),
    }
    parameters = options.recorded() | {name: axes[name][0].values for name in axes}
    return sweep_table(
        np.stack([each.values for each in found.values()], axis=-3),
        SCORES,
        axes,
        "Structure parameter sweep",
        provenance(parameters | {"names": field.names}),
        field.coords(list(field.steps)),
        field.steps,
    )


def _scores(
    options: Options, min_points: list[int], lattice: Lattice, *arrays: np.ndarray
) -> np.ndarray:
    chosen, _ = screened(options, lattice, *arrays)
    rows = []
    for value in min_points:
        own = dbscan(lattice, chosen, replace(options, min_points=value))[chosen > 0]
        counts = np.array([np.sum(own == NOISE), np.sum(own == 0)])
        rows.append((own.max(initial=NOISE) + 1, *counts / (len(own) or np.nan)))
    return np.array(rows)
