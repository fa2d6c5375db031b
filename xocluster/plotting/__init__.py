"""Maps, sections, T–S diagrams and sweeps, drawn once for all methods.

``axes`` makes the axes and writes their text, and ``colours`` gives each label its
colour and draws the legends. ``panels`` holds maps and sections, whether of a grid, of
scattered samples or of a line of stations. ``ts_diagrams`` and ``sweeps`` draw those.
A method's ``plots.py`` only says what to draw. Matplotlib is imported where it is used.
"""

from xocluster.plotting.axes import (
    AXIS_LABELS,
    axes_or_new,
    axis_label,
    on_earth,
    point_downward,
    require_only,
    time_axis,
    verbatim,
)
from xocluster.plotting.colours import (
    Palette,
    colours,
    label_style,
    legend,
    legend_below,
    scatter_labels,
)
from xocluster.plotting.panels import Panel, StationLine
from xocluster.plotting.sweeps import draw_scaled_sweep, draw_sweep
from xocluster.plotting.ts_diagrams import finish_ts_diagram, name_points
