"""The rows of a comparison that --stats selects and --add-row adds."""

import csv
from collections.abc import Callable, Iterator, Sequence
from functools import partial

from regress_cli.errors import UsageError, format_count, quote_text
from regress_cli.output.document import FormattedNumber, Row
from regress_cli.output.number_format import (
    format_fixed,
    format_integer,
    format_p_value,
    format_scaled,
)
from regress_cli.schema import Equation, Number, ResultRecord

_R_SQUARED = ("r2", "adj_r2", "r2_within", "pseudo_r2")
DEFAULT_STATISTICS = ("nobs", "clusters", "covariance", *_R_SQUARED, "aic", "se_ratio")
JOURNAL_STATISTICS = ("nobs", "clusters", *_R_SQUARED, "first_stage_f", "se_ratio")
_OTHER_STATISTICS = ("nobs", "clusters", "covariance", "first_stage_f", "se_ratio")
# A formatter of None is for a value in the units of the response, to which --digits applies.
_FIT_STATISTICS: dict[str, tuple[str, Callable[[Number], FormattedNumber] | None]] = {
    "response_mean": ("Mean of dep. variable", None),
    "r2": ("R-squared", format_fixed),
    "adj_r2": ("Adj. R-squared", format_fixed),
    "r2_within": ("Within R-squared", format_fixed),
    "pseudo_r2": ("Pseudo R-squared", format_fixed),
    "mcelroy_r2": ("McElroy R-squared", format_fixed),
    "pearson_r": ("Pearson's r", format_fixed),
    "sigma": ("Root MSE", None),
    "rss": ("Residual sum of squares", None),
    "f": ("F-statistic", partial(format_fixed, decimals=2)),
    "f_p_value": ("Prob (F-statistic)", format_p_value),
    "chi2": ("Wald chi-squared", partial(format_fixed, decimals=2)),
    "chi2_p_value": ("Prob (chi-squared)", format_p_value),
    "deviance": ("Deviance", partial(format_fixed, decimals=2)),
    "loglik": ("Log-likelihood", partial(format_fixed, decimals=2)),
    "aic": ("AIC", partial(format_fixed, decimals=1)),
    "bic": ("BIC", partial(format_fixed, decimals=1)),
}


def parse_statistics(text: str, models: Sequence[ResultRecord]) -> list[str]:
    """Returns the names in --stats, each a known statistic or a `fit` key of one of `models`."""
    fits = [model.fit for model in models]
    fits += [equation.fit for model in models for equation in model.equations.values()]
    known = dict.fromkeys([*_OTHER_STATISTICS, *_FIT_STATISTICS, *(k for f in fits for k in f)])
    names = list(dict.fromkeys(name.strip().lower() for name in text.split(",")))
    for name in names:
        if name not in known:
            raise UsageError(f"--stats has no statistic {quote_text(name)}; use {', '.join(known)}")
    return names


def iter_statistic_rows(
    name: str,
    columns: Sequence[tuple[ResultRecord, Equation]],
    digits: int,
    get_label: Callable[[str], str],
) -> Iterator[Row]:
    """The rows of the statistic `name`; none if no column has it."""
    models = [model for model, _ in columns]
    if name == "nobs":
        yield ("N", *(format_integer(model.nobs) for model in models))
    elif name == "covariance":
        yield ("Covariance", *(model.covariance.type for model in models))
    elif name == "clusters":
        for cluster in dict.fromkeys(key for model in models for key in model.covariance.clusters):
            counts = (model.covariance.clusters.get(cluster) for model in models)
            cells = (format_integer(count) if count else "" for count in counts)
            yield (f"Clusters ({get_label(cluster)})", *cells)
    elif name == "first_stage_f":
        stages = [model.diagnostics.first_stage or {} for model in models]
        terms = dict.fromkeys(term for stage in stages for term in stage)
        for term in terms:
            label = "First-stage F" + f", {get_label(term)}" * (len(terms) > 1)
            yield (
                label,
                *(format_fixed(s[term].statistic, 2) if term in s else "" for s in stages),
            )
    else:
        label, formatter = _FIT_STATISTICS.get(name, (name, None))
        formatter = formatter or partial(format_scaled, decimals=digits)
        values = [(model.fit | equation.fit).get(name) for model, equation in columns]
        if any(value is not None for value in values):
            yield (label, *("" if value is None else formatter(value) for value in values))


def parse_added_row(text: str, column_count: int) -> Row:
    """Splits `Label=a,b` into a label and `column_count` cells, which are quoted as in CSV."""
    try:
        if text.lstrip().startswith('"'):
            label, separator, values = text.lstrip()[1:].partition('"=')
        else:
            label, separator, values = text.partition("=")
        [cells] = csv.reader([values], skipinitialspace=True, strict=True)
    except csv.Error:
        separator = ""
    if not separator:
        raise UsageError(
            "--add-row needs LABEL=CELL,CELL with balanced quotes, as in 'Controls=No,Yes', "
            f"not {quote_text(text)}"
        )
    cells = cells or [""]
    if len(cells) != column_count:
        raise UsageError(
            f"--add-row {quote_text(text)} has {format_count(len(cells), 'cell')} for "
            f'{format_count(column_count, "column")}; a cell may be empty, or quoted as "a, b"'
        )
    return [label.strip(), *(cell.strip() for cell in cells)]
