"""Choosing the figure that suits the results, and saving it."""

import threading
from pathlib import PurePath
from typing import IO, Any, cast

import matplotlib
from matplotlib.figure import Figure
from msgspec.structs import replace

from regress_cli.errors import format_list
from regress_cli.models.frame import FittedModel
from regress_cli.output.labels import Labeler, build_labeler
from regress_cli.output.options import OutputOptions
from regress_cli.plots.event_study import draw_event_study, list_curves
from regress_cli.plots.fan import draw_fan_chart
from regress_cli.plots.fonts import find_fallback_fonts
from regress_cli.plots.forecasts import draw_forecasts
from regress_cli.plots.forest import draw_forest
from regress_cli.plots.heat_map import draw_heat_map
from regress_cli.plots.single import draw_fit
from regress_cli.plots.style import RC_PARAMS, set_title
from regress_cli.plots.traces import draw_traces
from regress_cli.results.collection import ResultCollection
from regress_cli.results.fit_plot import build_fit_plot_data
from regress_cli.schema import FailureRecord, ResultRecord

# No date of creation, so that the same input gives the same bytes.
_METADATA: dict[str, dict[str, None]] = {
    "png": {},
    "svg": {"Date": None},
    "pdf": {"CreationDate": None},
}
_RC_LOCK = threading.Lock()  # matplotlib's settings are global


def _draw_results(results: ResultCollection, options: OutputOptions, labeler: Labeler) -> Figure:
    if results.fan_chart:
        return draw_fan_chart(results.fan_chart, labeler)
    if results.windows:
        spec = results.windows.fits[0].frame.spec
        size = spec.window and (
            spec.window.span or (spec.window.length and f"{spec.window.length} rows")
        )
        formulas = "; ".join(map(labeler.label_formula, spec.formulas))
        title = f"{formulas}: {f'windows of {size}' if size else 'expanding windows'}"
        title += f", decay {spec.decay:.3g}" if spec.decay else ""
        if results.windows.has_forecasts:
            return draw_forecasts(*results.windows.build_forecast_traces(), title)
        title += f", {100 * (1 - spec.alpha):g}% bands"
        return draw_traces(*results.windows.build_traces(), title, labeler)
    records = [record for record in results.records if not isinstance(record, FailureRecord)]
    if not (options.keep or options.drop) and (curves := list_curves(records, labeler)):
        return draw_event_study(curves, labeler)
    if len(records) == 1 and isinstance(record := records[0], ResultRecord):
        if record.equations:
            return draw_heat_map(record, labeler)
        is_linear = "deviance" not in record.fit
        if (
            is_linear
            and results.iter_models
            and isinstance(model := next(results.iter_models()), FittedModel)
        ):
            return draw_fit(build_fit_plot_data(model, record), labeler)
    return draw_forest(records, options, labeler)


def _draw_figure(results: ResultCollection, options: OutputOptions) -> Figure:
    # A figure is labelled even if the output beside it is JSON or CSV.
    labeler = build_labeler(results.records, replace(options, format="table"))
    figure = _draw_results(results, options, labeler)
    if options.title:
        set_title(figure, options.title)
    return figure


def save_figure(out: IO[bytes], results: ResultCollection, options: OutputOptions) -> None:
    """Writes to `out` in the format of the extension of `options.plot`."""
    assert options.plot is not None
    kind = PurePath(options.plot).suffix[1:].lower()
    with _RC_LOCK, matplotlib.rc_context():
        matplotlib.rcdefaults()  # a user's settings could hand names to TeX
        matplotlib.rcParams.update(cast(Any, RC_PARAMS))
        figure = _draw_figure(results, options)
        families, missing = find_fallback_fonts(figure)
        if families:
            matplotlib.rcParams["font.family"] = ["sans-serif", *families]
            figure = _draw_figure(results, options)
        if missing:
            results.warnings.append(
                f"no installed font has {format_list(sorted(missing))}, so the figure shows "
                "placeholders; install one, such as Noto Sans CJK, and delete fontlist-*.json in "
                f"{matplotlib.get_cachedir()}"
            )
        figure.savefig(out, format=kind, metadata=_METADATA[kind])
