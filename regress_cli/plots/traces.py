"""The figure of windows: each coefficient over time, with its band."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from regress_cli.arrays import Array
from regress_cli.output.labels import Labeler
from regress_cli.plots.style import COLORS, GRAY, create_panels, wrap_label
from regress_cli.results.plot_data import CoefficientTrace

_MAX_PANELS = 10
_MAX_POINTS = 2000


def draw_traces(
    traces: list[CoefficientTrace], omitted_count: int, title: str, labeler: Labeler
) -> Figure:
    """Draws one panel per term. `omitted_count` is the number of series not in `traces`."""
    terms = list(dict.fromkeys(term for trace in traces for term in trace.terms))
    if omitted_count:
        title += f" (first {len(traces)} of {len(traces) + omitted_count:,} series)"
    if len(terms) > _MAX_PANELS:
        title += f" (first {_MAX_PANELS} of {len(terms)} terms)"
    terms = terms[:_MAX_PANELS]
    column_count, width = (1, 9.0) if len(terms) <= 4 else (2, 6.0)
    figure, axes = create_panels(len(terms), title, column_count, (width, 2.2))
    handles = {}
    for panel, term in zip(axes, terms, strict=True):
        for trace, color in zip(traces, COLORS, strict=False):
            if term in trace.terms:
                index = trace.terms.index(term)
                opacity = 0.2 if len(traces) < 3 else 0.08
                values, margins = trace.estimates[index], trace.margins[index]
                _draw_trace(panel, trace.times, values, margins, color, opacity)
                handles[wrap_label(trace.label, 24)] = panel.lines[-1]
        _set_y_limits(panel, term, traces)
        low, high = panel.get_ylim()
        if low < 0 < high:
            panel.axhline(0, color=GRAY, linewidth=0.8, zorder=0)
        panel.set_title(wrap_label(labeler(term), 80))
        panel.margins(x=0.01)
        if traces[0].times.dtype.kind == "i":
            panel.locator_params(axis="x", integer=True)
    if any(handles):
        figure.legend(handles.values(), handles.keys(), loc="outside lower center", ncols=4)
    return figure


def _set_y_limits(axes: Axes, term: str, traces: list[CoefficientTrace]) -> None:
    """Clips margins at five times their median, since early expanding windows have wide bands."""
    limits = []
    for trace in (trace for trace in traces if term in trace.terms):
        index = trace.terms.index(term)
        values, margins = trace.estimates[index], trace.margins[index]
        clipped = np.nan_to_num(np.minimum(margins, 5 * np.nanmedian(margins)))
        limits += [np.nanmin(values - clipped), np.nanmax(values + clipped)]
    low, high = np.nanmin(limits), np.nanmax(limits)
    if low < high:
        axes.set_ylim(low - 0.05 * (high - low), high + 0.05 * (high - low))


def _draw_trace(
    axes: Axes, times: Array, values: Array, margins: Array, color: str, opacity: float
) -> None:
    """Downsamples arrays of shape (windows,) to the minimum and maximum of each bucket."""
    starts = _find_buckets(len(times))
    low = np.fmin.reduceat(values - margins, starts)
    high = np.fmax.reduceat(values + margins, starts)
    axes.fill_between(times[starts], low, high, color=color, alpha=opacity, linewidth=0)
    draw_line(axes, times, values, color=color)


def _find_buckets(count: int) -> Array:
    return np.arange(0, count, -(-count // _MAX_POINTS))


def draw_line(axes: Axes, times: Array, values: Array, **style: Any) -> None:
    starts = _find_buckets(len(times))
    extremes = np.column_stack([np.fmin.reduceat(values, starts), np.fmax.reduceat(values, starts)])
    style = {"linewidth": 1.2, "marker": "o" if len(times) < 3 else ""} | style
    axes.plot(np.repeat(times[starts], 2), extremes.ravel(), **style)
