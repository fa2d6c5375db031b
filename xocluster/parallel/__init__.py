"""Running work on arrays in memory or on dask, in threads or on a cluster.

``blocks`` maps array code over samples, profiles or fields. ``lazy`` has the smaller
operations that stay lazy. ``streaming`` takes large input a block at a time, and holds
the limit on memory. ``tasks`` runs independent jobs, and shows the progress bar.
"""

from xocluster.parallel.blocks import Output, map_blocks, reduce_in_batches
from xocluster.parallel.lazy import (
    UNDECIDED,
    after,
    as_decided,
    checked,
    computed,
    decided,
    elementwise,
    has_values,
    is_lazy,
    is_probed,
    present,
    reduced,
    shared,
    spread_sample,
    summed,
    take,
)
from xocluster.parallel.streaming import (
    STAY_LAZY,
    block_shape,
    collected,
    in_blocks,
    is_chunked,
    may_read,
    needs_streaming,
    require_memory,
    stays_lazy,
    store,
    streamed,
    streaming,
)
from xocluster.parallel.tasks import (
    compute,
    counted,
    on_cluster,
    progress_bar,
    run_tasks,
)
