"""Event-study plots: estimates against event time, with the reference at zero."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from regress_cli.output.labels import Labeler
from regress_cli.output.summary import get_model_title
from regress_cli.plots.style import COLORS, GRAY, wrap_label
from regress_cli.schema import ComparisonRecord, EventSeries, ResultRecord

type _Curve = tuple[str, ResultRecord, EventSeries]

_MARKERS = "osD^vPX*"  # so that the curves differ in grayscale too
_MAX_DATE_TICKS = 8


def list_curves(
    records: Sequence[ResultRecord | ComparisonRecord], labeler: Labeler
) -> list[_Curve]:
    """Returns (label, model, series) for each event-study term; none if there are too many."""
    curves = []
    for record in records:
        models = record.models if isinstance(record, ComparisonRecord) else [record]
        for number, model in enumerate(models, 1):
            words = [*model.group.values()]
            if len(models) > 1:
                words += [f"({number})", get_model_title(model)]
                words += [labeler(model.response)] * (len({each.response for each in models}) > 1)
            elif len(records) > 1 and not model.group:
                words.append(labeler(model.name or model.response))
            for series in model.event_study:
                treatment = [labeler(series.treatment)] * (len(model.event_study) > 1)
                curves.append((" ".join(words + treatment), model, series))
    return curves if len(curves) <= len(COLORS) else []


def _list_visible_levels(model: ResultRecord, series: EventSeries) -> list[str]:
    """Excludes omitted terms, and a distant reference, which is a code such as -1000."""
    names = series.coefficients
    estimated = [level for level, name in names.items() if name in model.coefficients]
    visible = [level for level, name in names.items() if name is None or level in estimated]
    try:
        times = np.array(estimated, float)
    except ValueError:
        return visible
    if not estimated:
        return []
    margin = max(np.ptp(times), 5)
    return [each for each in visible if times[0] - margin <= float(each) <= times[-1] + margin]


def _draw_curve(axes: Axes, curve: _Curve, positions: dict[str, float], index: int) -> None:
    label, model, series = curve
    color, marker = COLORS[index], _MARKERS[index]
    names = {x: series.coefficients[level] for level, x in positions.items()}
    points = [(x, model.coefficients[name]) for x, name in names.items() if name]
    times = [x for x, _ in points]
    bounds = np.array([(c.conf_low, c.conf_high) for _, c in points], float).reshape(-1, 2)
    axes.vlines(times, bounds[:, 0], bounds[:, 1], color=color, linewidth=1.3)
    estimates = [c.estimate for _, c in points]
    axes.plot(times, estimates, marker, color=color, markersize=4.5, label=wrap_label(label))
    references = [x for x, name in names.items() if not name]
    zeros = [0] * len(references)
    axes.plot(references, zeros, marker, color=color, markerfacecolor="white", markersize=5.5)


def draw_event_study(curves: Sequence[_Curve], labeler: Labeler) -> Figure:
    """Draws `curves` on one axis, slightly offset. A reference is a hollow marker."""
    figure = Figure(figsize=(6.5, 4.0), layout="constrained")
    axes = figure.add_subplot()
    visible = [_list_visible_levels(model, series) for _, model, series in curves]
    levels = sorted({level for each in visible for level in each})
    try:
        positions = {level: float(level) for level in levels}
        is_integer = all(x.is_integer() for x in positions.values())
        axes.xaxis.set_major_locator(MaxNLocator(12, integer=is_integer, steps=[1, 2, 5, 10]))
        axes.ticklabel_format(axis="x", useOffset=False, style="plain")
    except ValueError:  # dates
        positions = {level: float(index) for index, level in enumerate(levels)}
        ticks = levels[:: -(-len(levels) // _MAX_DATE_TICKS)]
        axes.set_xticks([positions[level] for level in ticks], map(wrap_label, ticks))
    step = min(np.diff(np.unique(list(positions.values()))), default=1)
    axes.axhline(0, color=GRAY, linewidth=0.8)
    _, model, series = curves[0]
    references = [positions[level] for level in visible[0] if not series.coefficients[level]]
    if references:
        axes.axvline(max(references), color=GRAY, linewidth=0.8, linestyle="--")
    for index, (curve, own_levels) in enumerate(zip(curves, visible, strict=True)):
        offset = step * min(0.18, 0.7 / len(curves)) * (index - (len(curves) - 1) / 2)
        _draw_curve(axes, curve, {each: positions[each] + offset for each in own_levels}, index)
    axes.set_xlabel(
        wrap_label(" / ".join(dict.fromkeys(labeler(s.time) for _, _, s in curves)), 80)
    )
    responses = {each.response for _, each, _ in curves}
    subject = f"Coefficient for {labeler(model.response)}" if len(responses) == 1 else "Coefficient"
    axes.set_ylabel(wrap_label(f"{subject}, with {100 * (1 - model.alpha):g}% interval", 48))
    if len(curves) > 1:
        axes.legend()
    return figure
