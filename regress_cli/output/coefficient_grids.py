"""The grids of a summary that hold estimates. Each column has one number of decimals."""

from collections.abc import Iterator

from msgspec.structs import replace

from regress_cli.output.document import Grid, Row
from regress_cli.output.labels import Labeler
from regress_cli.output.number_format import format_column, format_fixed
from regress_cli.schema import Equation, ResultRecord


def build_coefficient_grid(
    equation: Equation, alpha: float, digits: int | None, heading: str, labeler: Labeler
) -> Grid:
    """One row per term. `heading` is the header of the estimates' column."""
    statistic = "z" if equation.df is None else "t"
    values = equation.coefficients.values()
    has_dfs = any(isinstance(each.df, float) for each in values)
    header = ("", heading, "std err", statistic, *["df"] * has_dfs, f"P>|{statistic}|")
    header += _format_quantiles(alpha)
    errors = [c.std_error for c in values]
    columns = (
        list(map(labeler, equation.coefficients)),
        format_column([c.estimate for c in values], errors, digits, min_decimals=4),
        format_column(errors, errors, digits),
        [format_fixed(c.statistic) for c in values],
        *[[format_fixed(c.df, 1) for c in values]] * has_dfs,
        [format_fixed(c.p_value) for c in values],
        format_column([c.conf_low for c in values], errors, digits),
        format_column([c.conf_high for c in values], errors, digits),
    )
    rows: list[Row] = list(zip(*columns, strict=True))
    rows += [(labeler(name), "omitted", *[""] * (len(header) - 2)) for name in equation.omitted]
    return Grid([header], [rows])


def iter_derived_grids(
    result: ResultRecord, digits: int | None, labeler: Labeler
) -> Iterator[Grid]:
    """Yields the grids of --estimate and --margins, then that of the wild bootstrap."""
    template = next(iter(result.get_equations().values()))
    for heading, quantities in (("estimate", result.estimates), ("margin", result.margins)):
        if quantities:
            equation = replace(template, coefficients=quantities, omitted=[])
            yield build_coefficient_grid(equation, result.alpha, digits, heading, labeler)
    entries = [(labeler(n), c.std_error, c.bootstrap) for n, c in result.coefficients.items()]
    entries += [(n, c.std_error, c.bootstrap) for n, c in result.estimates.items()]
    entries += [(t.hypothesis, t.std_error or None, t.bootstrap) for t in result.tests]
    if rows := [(name, error, bootstrap) for name, error, bootstrap in entries if bootstrap]:
        names, errors, bootstraps = zip(*rows, strict=True)
        columns = (
            names,
            [format_fixed(each.p_value) for each in bootstraps],
            format_column([each.conf_low for each in bootstraps], errors, digits),
            format_column([each.conf_high for each in bootstraps], errors, digits),
        )
        header = ("Wild bootstrap", "p-value", *_format_quantiles(result.alpha))
        yield Grid([header], [list(zip(*columns, strict=True))])


def _format_quantiles(alpha: float) -> tuple[str, str]:
    return f"[{alpha / 2:.12g}", f"{1 - alpha / 2:.12g}]"
