"""The options of this method's calls, and the publication that it follows."""

from dataclasses import dataclass

from xocluster.options import (
    CheckedOptions,
    flag,
    interval,
    non_negative_number,
    one_of,
    option,
    or_none,
    random_seed,
    whole_number,
)
from xocluster.results import Method

METHOD = Method(
    "r14c",
    "Mârza, Menviel and Skinner (2024), Towards the construction of regional marine "
    "radiocarbon calibration curves: an unsupervised machine learning approach, "
    "Geochronology 6, 503, doi:10.5194/gchron-6-503-2024",
)


CANDIDATES = range(2, 11)  # numbers of regions
MOST_CLUSTERS = 200


@dataclass(frozen=True)
class Options(CheckedOptions):
    """As the accessor describes them."""

    normalize: str | None = option(None, or_none(one_of, choices=("shape", "anomaly")))
    depth_range: tuple[float, float] | None = option(None, interval)
    weights: str | None = option("area", or_none(one_of, choices=["area"]))
    method: str = option("kmedoids", one_of, choices=("kmedoids", "kmeans", "ward"))
    seed: int = option(0, random_seed)
    n_clusters: int | None = option(None, whole_number, least=1, most=MOST_CLUSTERS)
    connected: bool = option(False, flag)
    max_gap: float | None = option(None, non_negative_number)
