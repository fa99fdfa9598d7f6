"""The fan chart: each series' history, its forecast, and the intervals."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from regress_cli.errors import DataError
from regress_cli.output.labels import Labeler
from regress_cli.plots.style import BLUE, create_panels, wrap_label
from regress_cli.results.fan_chart import FanChart, FanSeries


def draw_fan_chart(chart: FanChart, labeler: Labeler) -> Figure:
    """One panel for each series."""
    if not chart.series:
        raise DataError("--plot has nothing to draw: no row has a model and a time")
    count = len(chart.series)
    title = f"Predictions with {100 * (1 - chart.alpha):g}% intervals"
    if count < chart.series_count:
        title += f": the first {count} of {chart.series_count:,} series"
    size = (8.0, 4.0) if count == 1 else (4.6, 2.8)
    figure, panels = create_panels(count, title, 2 if count <= 4 else 3, size)
    for axes, series in zip(panels, chart.series, strict=True):
        _draw_series(axes, series)
        axes.set(
            title=wrap_label(labeler.label_formula(series.label)),
            xlabel=wrap_label(labeler(chart.time_label)),
        )
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=4)
    return figure


def _draw_series(axes: Axes, series: FanSeries) -> None:
    times, is_observed = series.times, np.isfinite(series.actual)
    is_forecast = ~is_observed & np.isfinite(series.predictions[0])
    values, label = series.predictions, "fitted"
    if is_forecast.any():  # each fan opens from the observation before it
        is_origin = is_observed & np.append(is_forecast[1:], False)
        values = np.where(is_forecast, values, np.where(is_origin, series.actual, np.nan))
        label = "forecast"
    if times.dtype.kind != "M":
        axes.locator_params("x", integer=True)
    axes.plot(times, series.actual, color="black", linewidth=1, label="actual")
    axes.plot(times, values[0], color=BLUE, linewidth=1.6, label=label)
    for (low, high), opacity, name in (
        (values[1:3], 0.35, "the mean"),
        (values[3:], 0.15, "an outcome"),
    ):
        axes.fill_between(
            times, low, high, color=BLUE, alpha=opacity, linewidth=0, label=f"interval for {name}"
        )
