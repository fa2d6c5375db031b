"""Making labels, tables and models, and taking them back.

``calls`` is the frame of every public call, with its provenance. ``labels``, ``tables``
and ``models`` make each kind of result. ``alignment`` joins a result to its samples
again. ``matching`` pairs the clusters of two results, and ``quantities`` is `resolve`.
"""

from xocluster.results.alignment import aligned, look_up, with_places
from xocluster.results.calls import (
    GIVEN,
    Accessor,
    Method,
    made_by,
    parameters_of,
    passed_options,
    provenance,
    public_call,
    remembered_names,
)
from xocluster.results.labels import (
    NOISE,
    NOT_ANALYSED,
    GivenLabels,
    cluster_coordinate,
    make_labels,
    take_labels,
)
from xocluster.results.matching import (
    PARENT_ATTRIBUTE,
    RISING_ATTRIBUTE,
    SALINITY_ATTRIBUTE,
    match_labels,
    paired_by_area,
    regridded,
)
from xocluster.results.models import damaged, make_model, model_arrays
from xocluster.results.quantities import resolve
from xocluster.results.tables import (
    as_array,
    as_dataset,
    described,
    described_as,
    flag_attrs,
    name_coordinates,
    on_samples,
    selectable,
    significance,
    sweep_table,
    take_table,
    text_variable,
    with_limits,
)
