"""The figure of out-of-sample forecasts: against the actual values, and against the benchmark."""

import numpy as np
from matplotlib.figure import Figure

from regress_cli.plots.style import BLUE, COLORS, GRAY, create_panels, wrap_label
from regress_cli.plots.traces import draw_line
from regress_cli.results.plot_data import ForecastTrace

_MAX_SERIES_PANELS = 3


def draw_forecasts(traces: list[ForecastTrace], omitted_count: int, title: str) -> Figure:
    """A panel for each of the first series, then the cumulative gains of all of `traces`."""
    if omitted_count:
        title += f" (first {len(traces)} of {len(traces) + omitted_count:,} series)"
    figure, axes = create_panels(min(len(traces), _MAX_SERIES_PANELS) + 1, title, 1, (9.0, 2.6))
    for panel, trace in zip(axes[:-1], traces, strict=False):
        forecast, actual, _ = trace.values
        draw_line(panel, trace.times, actual, color="#aaaaaa", linewidth=0.8, label="actual")
        draw_line(panel, trace.times, forecast, color=BLUE, label="forecast")
        panel.set_title(wrap_label(trace.label or "Forecast and actual value", 80))
        panel.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=2, borderaxespad=0)
    for trace, color in zip(traces, COLORS, strict=False):
        forecast, actual, benchmark = trace.values
        gains = np.nancumsum(np.square(actual - benchmark) - np.square(actual - forecast))
        draw_line(axes[-1], trace.times, gains, color=color)
    axes[-1].set_title("Cumulative squared error saved over the window's mean; rising is better")
    if len(traces) > 1:
        labels = [wrap_label(trace.label, 24) for trace in traces]
        figure.legend(axes[-1].lines, labels, loc="outside lower center", ncols=4)
    axes[-1].axhline(0, color=GRAY, linewidth=0.8, zorder=0)
    for panel in axes:
        panel.margins(x=0.01)
    return figure
