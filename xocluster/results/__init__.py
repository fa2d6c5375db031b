"""Making labels, tables and models, and taking them back."""

from xocluster.results.alignment import aligned, look_up, recorded_places, with_places
from xocluster.results.labels import (
    NOISE,
    NOT_ANALYSED,
    GivenLabels,
    as_integers,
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
    Method,
    as_array,
    as_dataset,
    described,
    made_by,
    on_samples,
    parameters_of,
    provenance,
    remembered_names,
    selectable,
    sweep_table,
    take_table,
)
