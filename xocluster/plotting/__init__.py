"""What the figures of every method share."""

from xocluster.plotting.panels import (
    NOISE_GREY,
    PLACE_LABELS,
    axes_or_new,
    colours,
    corners,
    draw_cells,
    draw_dots,
    draw_map,
    draw_section,
    draw_sweep,
    label_style,
    legend,
    legend_below,
    on_earth,
    point_downward,
    time_axis,
    unbroken,
)
