"""The figure of a single fit."""

from collections.abc import Callable
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from scipy.special import ndtri

from regress_cli.arrays import Array
from regress_cli.output.labels import Labeler
from regress_cli.output.number_format import format_scaled
from regress_cli.output.summary import get_method_name
from regress_cli.plots.forest import draw_intervals
from regress_cli.plots.style import (
    BLUE,
    GRAY,
    RED,
    create_panels,
    estimate_label_width,
    shorten_label,
    wrap_label,
)
from regress_cli.results.plot_data import FitPlotData

_MAX_TERMS = 60
_MAX_ANNOTATED_TERMS = 8


def draw_fit(plot: FitPlotData, labeler: Labeler) -> Figure:
    """Draws the residual, quantile and coefficient panels, and any others that `plot` supports."""
    draw_coefficients = partial(_draw_coefficients, labeler=labeler)
    candidates: list[tuple[Callable[[Axes, FitPlotData], None], bool]] = [
        (partial(_draw_fitted_curve, labeler=labeler), plot.band is not None),
        (_draw_residuals, True),
        (_draw_quantiles, True),
        (draw_coefficients, True),
        (_draw_variance, plot.variance is not None),
        (_draw_autocorrelations, plot.autocorrelations is not None),
    ]
    draw_functions = [draw for draw, is_applicable in candidates if is_applicable]
    title = f"{get_method_name(plot.result)}: {labeler.label_formula(plot.result.formula)}"
    count = len(draw_functions)
    if len(terms := _list_terms(plot)[:_MAX_TERMS]) > _MAX_ANNOTATED_TERMS:
        others = [draw for draw in draw_functions if draw is not draw_coefficients]
        return _draw_with_term_column(plot, others, title, terms, labeler)
    figure, axes = create_panels(count, title, 2 if count == 4 else 3, (4.4, 3.5), count > 4)
    for draw, panel in zip(draw_functions, axes, strict=True):
        draw(panel, plot)
    return figure


def _list_terms(plot: FitPlotData) -> list[str]:
    """Omits the intercept, whose magnitude usually dominates the axis."""
    names = list(plot.result.coefficients)
    return [name for name in names if name != "Intercept"] or names


def _draw_with_term_column(
    plot: FitPlotData,
    others: list[Callable[[Axes, FitPlotData], None]],
    title: str,
    terms: list[str],
    labeler: Labeler,
) -> Figure:
    """Gives the coefficients a full-height column, with a line of text for each of `terms`."""
    label_width = estimate_label_width(map(labeler, terms))
    height = max(0.2 * len(terms) + 1.2, 3.2 * len(others))
    figure = Figure(figsize=(9 + label_width, height), layout="constrained")
    figure.suptitle(wrap_label(title, 90), fontweight="bold")
    width_ratios = [4.6 + label_width, 4.4]
    ((left, right),) = figure.subfigures(1, 2, squeeze=False, width_ratios=width_ratios)
    _draw_coefficients(left.add_subplot(), plot, labeler)
    for index, draw in enumerate(others, 1):
        draw(right.add_subplot(len(others), 1, index), plot)
    return figure


def _draw_points(axes: Axes, points: Array, plot: FitPlotData) -> None:
    """`points` is (2, n) for a scatter plot, or (3, cells) with row counts for a density plot."""
    x, y, *counts = points
    if counts:
        colormap = LinearSegmentedColormap.from_list("rows", ["#9CC8E2", BLUE, "#00263D"])
        axes.hexbin(
            x,
            y,
            counts[0],
            gridsize=60,
            reduce_C_function=np.sum,
            norm="log",
            cmap=colormap,
            linewidths=0.2,
        )
        note = f"{plot.nobs:,} rows; darker is denser, on a log scale"
        axes.text(1, 0, note, transform=axes.transAxes, ha="right", va="bottom", color=GRAY, size=8)
        return
    size = np.interp(np.log10(len(x)), [2, 4.3], [18, 3])
    opacity = float(np.interp(np.log10(len(x)), [2, 4.3], [0.75, 0.2]))
    axes.scatter(x, y, s=size, c=BLUE, alpha=opacity, linewidths=0, rasterized=len(x) > 3000)


def _draw_fitted_curve(axes: Axes, plot: FitPlotData, labeler: Labeler) -> None:
    assert plot.data is not None and plot.band is not None
    grid, fitted, low, high = plot.band
    _draw_points(axes, plot.data, plot)
    axes.fill_between(grid, low, high, color=RED, alpha=0.2, linewidth=0)
    axes.plot(grid, fitted, color=RED)
    axes.set_title(f"Data and fit, with its {100 * (1 - plot.result.alpha):g}% band")
    axes.set(
        xlabel=wrap_label(labeler(plot.regressor)), ylabel=wrap_label(labeler(plot.result.response))
    )


def _draw_residuals(axes: Axes, plot: FitPlotData) -> None:
    axes.axhline(0, color=GRAY, linewidth=0.8)
    _draw_points(axes, plot.residuals, plot)
    axes.plot(plot.trend[0], plot.trend[1], color=RED, label="mean in bins")
    axes.set_title("Residuals against fitted values")
    axes.set(xlabel="Fitted value", ylabel="Whitened residual" if plot.is_whitened else "Residual")
    axes.legend()


def _draw_quantiles(axes: Axes, plot: FitPlotData) -> None:
    normal = ndtri(plot.quantiles[0])
    axes.plot(normal[[0, -1]], normal[[0, -1]], color=RED)
    axes.scatter(normal, plot.quantiles[1], s=10, c=BLUE, alpha=0.7, linewidths=0)
    axes.set_title("Normal quantile plot")
    axes.set(xlabel="Normal quantile", ylabel="Standardised residual")


def _draw_coefficients(axes: Axes, plot: FitPlotData, labeler: Labeler) -> None:
    coefficients, names = plot.result.coefficients, _list_terms(plot)
    terms = names[:_MAX_TERMS]
    is_single_line = len(terms) > _MAX_ANNOTATED_TERMS
    labels = [
        shorten_label(text) if is_single_line else wrap_label(text, 24)
        for text in map(labeler, terms)
    ]
    draw_intervals(axes, labels, [coefficients[name] for name in terms], [BLUE] * len(terms))
    if len(terms) <= _MAX_ANNOTATED_TERMS:
        for index, name in enumerate(terms):
            point = (coefficients[name].estimate, index)
            axes.annotate(
                format_scaled(point[0]), point, (0, 6), textcoords="offset points", ha="center"
            )
        axes.margins(x=0.12)
    suffix = f" (first {_MAX_TERMS} of {len(names)})" if len(names) > len(terms) else ""
    axes.set_title(f"Coefficients, {100 * (1 - plot.result.alpha):g}% intervals{suffix}")


def _draw_variance(axes: Axes, plot: FitPlotData) -> None:
    assert plot.bins is not None and plot.variance is not None
    midpoints, variances, counts = plot.bins
    sizes = 8 + 70 * np.sqrt(counts / counts.max(initial=1))
    label = "in bins, sized by rows"
    axes.scatter(midpoints, variances, s=sizes, c=BLUE, alpha=0.6, linewidths=0, label=label)
    axes.plot(plot.variance[0], plot.variance[1], color=RED, label="estimated function")
    axes.set_title("Error variance")
    axes.set(xlabel="OLS fitted value", ylabel="Variance of the OLS residuals", yscale="log")
    # The default labels of a log scale need mathtext, which `text.parse_math` disables.
    axes.yaxis.set_major_formatter("{x:,.12g}")
    low, high = axes.get_ylim()
    axes.yaxis.set_minor_formatter("{x:,.12g}" if high < 10 * low else "")
    axes.legend()


def _draw_autocorrelations(axes: Axes, plot: FitPlotData) -> None:
    assert plot.autocorrelations is not None
    before, after = plot.autocorrelations
    lags, limit = np.arange(1, len(before) + 1), 1.96 / np.sqrt(plot.nobs)
    axes.axhspan(
        -limit, limit, color=GRAY, alpha=0.15, linewidth=0, label="95% band of white noise"
    )
    axes.bar(lags - 0.2, before, 0.4, color=RED, label="before (OLS)")
    axes.bar(lags + 0.2, after, 0.4, color=BLUE, label="after")
    axes.axhline(0, color=GRAY, linewidth=0.8)
    axes.locator_params(axis="x", integer=True)
    axes.set_title("Residual autocorrelations")
    axes.set(xlabel="Lag")
    axes.legend()
