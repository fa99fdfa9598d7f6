"""Forest plots: a panel per term, with an interval for each model or group."""

from collections.abc import Sequence

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from regress_cli.output.labels import Labeler
from regress_cli.output.options import OutputOptions
from regress_cli.output.summary import get_method_name, get_model_title
from regress_cli.output.term_selection import select_terms
from regress_cli.plots.style import (
    COLORS,
    GRAY,
    create_panels,
    estimate_label_width,
    shorten_label,
    wrap_label,
)
from regress_cli.schema import Coefficient, ComparisonRecord, Equation, ResultRecord, list_models

_MAX_PANELS = 12
_MAX_MODEL_PANELS = 6
_MAX_LABELS = 60


def draw_intervals(
    axes: Axes,
    labels: Sequence[str],
    coefficients: Sequence[Coefficient | None],
    colors: Sequence[str],
) -> None:
    """Draws each estimate and its confidence interval in a row; None leaves the row empty.

    Above `_MAX_LABELS` rows, they are unlabeled and sorted by estimate.
    """
    has_labels = len(labels) <= _MAX_LABELS
    rows = [(index, c, colors[index]) for index, c in enumerate(coefficients) if c is not None]
    if not has_labels:
        ordered = sorted(rows, key=lambda row: row[1].estimate)
        rows = [(index, c, color) for index, (_, c, color) in enumerate(ordered)]
    intervals = [row for row in rows if row[1].conf_low is not None]
    axes.axvline(0, color=GRAY, linewidth=0.8)
    axes.hlines(
        [index for index, _, _ in intervals],
        [c.conf_low or 0 for _, c, _ in intervals],
        [c.conf_high or 0 for _, c, _ in intervals],
        colors=[color for _, _, color in intervals],
        linewidth=1.8 if has_labels else 0.5,
        alpha=1 if has_labels else max(min(100 / len(rows), 0.5), 0.08),
        rasterized=not has_labels,
    )
    point_colors = [color for _, _, color in rows] if has_labels else "black"
    axes.scatter(
        [c.estimate for _, c, _ in rows],
        [index for index, _, _ in rows],
        26 if has_labels else 2,
        point_colors,
        zorder=3,
        rasterized=not has_labels,
    )
    axes.set_ylim(len(labels if has_labels else rows) - 0.4, -0.6)
    if has_labels:
        axes.set_yticks(range(len(labels)), labels)
    else:
        axes.set_ylabel(f"{len(rows):,} fits, sorted by estimate")
    axes.locator_params(axis="x", nbins=5)


def _list_equations(
    records: Sequence[ResultRecord | ComparisonRecord], labeler: Labeler
) -> list[tuple[str, str, Equation]]:
    """Returns (label, method, equation) for every equation of every model."""
    models: list[tuple[str, ResultRecord]] = []
    has_systems = any(model.equations for model in list_models(records))
    for record in records:
        if not isinstance(record, ComparisonRecord):
            models.append(("", record))
            continue
        for index, model in enumerate(record.models, 1):
            # Beside a system, a model's name is that of its equation.
            title = get_method_name(model) if has_systems else get_model_title(model)
            models.append((f"({index}) {title}", model))
    responses = {e.response for _, model in models for e in model.get_equations().values()}
    entries, keys = [], []
    for number, model in models:
        for name, equation in model.get_equations().items():
            needs_name = len(responses) > 1 or model.equations or (not number and not model.group)
            text = equation.response if number and not has_systems else name
            words = [*model.group.values(), number, labeler(text) if needs_name else ""]
            entries.append((" ".join(filter(None, words)), model.method, equation))
            keys.append((*model.group.values(), name if model.equations else model.name or name))
    if not has_systems:
        return entries
    # The estimates of one equation by different methods are adjacent.
    ranks = {key: rank for rank, key in enumerate(dict.fromkeys(keys))}
    return [
        entry for _, entry in sorted(zip(keys, entries, strict=True), key=lambda p: ranks[p[0]])
    ]


def _draw_model_panels(
    entries: Sequence[tuple[str, str, Equation]], terms: Sequence[str], title: str, labeler: Labeler
) -> Figure:
    """Draws one panel for each equation, with a row for each term."""
    if len(terms) > _MAX_LABELS:
        title += f" (first {_MAX_LABELS} of {len(terms)} terms)"
    terms, count = terms[:_MAX_LABELS], len(entries)
    labels = [shorten_label(labeler(term)) for term in terms]
    size = (3.0 + estimate_label_width(labels) / count, 0.2 * len(terms) + 0.8)
    figure, axes = create_panels(count, title, count, size)
    for panel, (label, _, equation), color in zip(axes, entries, COLORS, strict=False):
        coefficients = [equation.coefficients.get(term) for term in terms]
        draw_intervals(panel, labels, coefficients, [color] * len(terms))
        panel.set_title(wrap_label(label, 30))
        panel.tick_params(labelleft=panel is axes[0])
        if panel is not axes[0]:
            panel.sharex(axes[0])
    axes[0].autoscale(axis="x")
    return figure


def draw_forest(
    records: Sequence[ResultRecord | ComparisonRecord], options: OutputOptions, labeler: Labeler
) -> Figure:
    """Draws one panel for each term that --keep and --drop select."""
    entries, first = _list_equations(records, labeler), records[0]
    terms = select_terms([equation for _, _, equation in entries], options.keep, options.drop)
    alpha = (first.models[0] if isinstance(first, ComparisonRecord) else first).alpha
    title = f"Estimates with {100 * (1 - alpha):g}% intervals"
    if first.group:
        title += ", by " + ", ".join(map(labeler, first.group))
    if len(terms) > _MAX_PANELS and len(entries) <= _MAX_MODEL_PANELS:
        return _draw_model_panels(entries, terms, title, labeler)
    if len(terms) > _MAX_PANELS:
        title += f" (first {_MAX_PANELS} of {len(terms)} terms)"
    terms = terms[:_MAX_PANELS]
    has_labels = len(entries) <= _MAX_LABELS
    height = 1.0 + 0.24 * len(entries) if has_labels else 4.0
    column_count = 2 if len(terms) == 4 else 3
    figure, axes = create_panels(len(terms), title, column_count, (3.6, max(height, 1.8)))
    methods = list(dict.fromkeys(method for _, method, _ in entries))
    colors = [COLORS[methods.index(method)] for _, method, _ in entries]
    labels = [shorten_label(text, 44) if has_labels else "" for text, _, _ in entries]
    for index, (panel, term) in enumerate(zip(axes, terms, strict=True)):
        coefficients = [equation.coefficients.get(term) for _, _, equation in entries]
        draw_intervals(panel, labels, coefficients, colors)
        panel.set_title(wrap_label(labeler(term), 34))
        panel.tick_params(labelleft=not has_labels or index % column_count == 0)
    return figure
