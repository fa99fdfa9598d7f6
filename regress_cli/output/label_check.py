"""Warnings for each --label whose name occurs nowhere in the results."""

import re
from collections.abc import Iterator

from regress_cli.errors import format_suggestion, quote_text
from regress_cli.output.labels import Labeler, parse_label
from regress_cli.output.options import OutputOptions
from regress_cli.results.collection import ResultCollection
from regress_cli.schema import list_models


def list_label_warnings(results: ResultCollection, options: OutputOptions) -> list[str]:
    """A --labels file is not checked, since it usually covers the variables of several tables."""
    names = sorted(set(_iter_names(results)))
    warnings = []
    for name in dict(map(parse_label, options.label)):
        labeler = Labeler({name: f"<{name}>"})
        if all(labeler(each) == each == labeler.label_formula(each) for each in names):
            words = [word for each in names for word in re.findall(r"[\w.]+", each)]
            suggestion = format_suggestion(name, [*names, *words])
            warnings.append(f"--label {quote_text(name)} matches no variable or term{suggestion}")
    return warnings


def _iter_names(results: ResultCollection) -> Iterator[str]:
    if description := results.description:
        yield from (*description.rows["column"], *description.groups.columns)
    if chart := results.fan_chart:
        yield from (chart.time_label, *(series.label for series in chart.series))
    for fit in results.windows.fits if results.windows else ():
        yield from (*fit.frame.spec.formulas, *fit.frame.design.regressor_names)
    for model in list_models(results.records):
        yield from (*model.group, *model.effects, *model.covariance.clusters, *model.instruments)
        yield from (*model.estimates, *model.margins, *(each.time for each in model.event_study))
        for name, equation in model.get_equations().items():
            yield from (name, equation.response, *equation.coefficients, *equation.omitted)
