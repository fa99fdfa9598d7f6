"""Results as plain tables: one row per term, per model, or per row of the covariance."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import polars as pl
import polars.selectors as cs
from msgspec.structs import asdict

from regress_cli.errors import UsageError
from regress_cli.headers import make_names_unique
from regress_cli.output.cells import escape_control_characters, format_cells
from regress_cli.output.document import Grid
from regress_cli.output.options import NO_FIRST_STAGE, NO_MARGINS, NO_PERIODS
from regress_cli.results.collection import ResultCollection
from regress_cli.schema import (
    COEFFICIENT_COLUMNS,
    AnyRecord,
    Coefficient,
    ComparisonRecord,
    ConfidenceSet,
    ResultRecord,
    Test,
)
lazy from regress_cli.results.effects import iter_effect_tables

type Row = dict[str, object]
# Prefixes for the keys of columns that users name, since those names may be any of ours.
_GROUP, _TERM = "\0", "\1"
_SORT_KEYS = ("group", "formula")


def _iter_results(record: AnyRecord) -> Iterator[tuple[Row, ResultRecord]]:
    """Each result, with the cells that identify it."""
    labels: Row = {_GROUP + name: value for name, value in record.group.items()}
    if isinstance(record, ResultRecord):
        yield labels, record
    elif isinstance(record, ComparisonRecord):
        for index, model in enumerate(record.models):
            group = {_GROUP + name: value for name, value in model.group.items()}
            yield labels | group | {"model": index + 1}, model


def _list_cells(coefficient: Coefficient) -> Row:
    values = {column: getattr(coefficient, column) for column in COEFFICIENT_COLUMNS}
    values |= _flatten("df", coefficient.df)
    return values | _flatten("bootstrap", coefficient.bootstrap and asdict(coefficient.bootstrap))


def _iter_derived_rows(result: ResultRecord, quantities: dict[str, Coefficient]) -> Iterator[Row]:
    for term, each in quantities.items():
        yield {
            "equation": result.name or result.response or None,
            "term": term,
            **_list_cells(each),
        }


def _iter_coefficient_rows(result: ResultRecord, terms: Sequence[str]) -> Iterator[Row]:
    """Estimates and margins follow the coefficients; a `kind` column then tells them apart."""
    kind: Row = {}
    if result.estimates or result.margins:
        kind = {"kind": "ratio" if result.ratios else "coefficient"}
    for name, equation in result.get_displayed_equations().items():
        for term in terms or equation.coefficients:
            if coefficient := equation.coefficients.get(term):
                yield {"equation": name, "term": term, **_list_cells(coefficient), **kind}
    for label, quantities in (("estimate", result.estimates), ("margin", result.margins)):
        yield from (row | {"kind": label} for row in _iter_derived_rows(result, quantities))


def _iter_first_stage_rows(result: ResultRecord) -> Iterator[Row]:
    for name, coefficients in (result.diagnostics.first_stage_coefficients or {}).items():
        labels = {"equation": result.name or result.response, "instrumented": name}
        for term, coefficient in coefficients.items():
            values = {column: getattr(coefficient, column) for column in COEFFICIENT_COLUMNS}
            yield {**labels, "term": term, **values}


def _iter_period_rows(result: ResultRecord) -> Iterator[Row]:
    terms = [_TERM + name for name in result.coefficients]
    for fit in result.period_fits:
        row: Row = {_GROUP + name: value for name, value in fit.time.items()}
        row |= {"equation": result.name or result.response, "nobs": fit.nobs, "r2": fit.r2}
        yield row | dict(zip(terms, fit.coefficients, strict=True))


def _flatten(name: str, value: object) -> Row:
    if isinstance(value, Test):
        bootstrap = _flatten(f"{name}_bootstrap", value.bootstrap and asdict(value.bootstrap))
        break_time: Row = {f"{name}_break_time": value.break_time} if value.break_time else {}
        return {name: value.statistic, f"{name}_p_value": value.p_value} | bootstrap | break_time
    if isinstance(value, ConfidenceSet):
        return {f"{name}_intervals": len(value.intervals)} | {
            f"{name}_{side}_{number}": bound
            for number, interval in enumerate(value.intervals, start=1)
            for side, bound in zip(("low", "high"), interval, strict=True)
        }
    if isinstance(value, dict):
        return {k: v for key in value for k, v in _flatten(f"{name}_{key}", value[key]).items()}
    return {name: value} if isinstance(value, float) else {}


def _iter_fit_rows(result: ResultRecord) -> Iterator[Row]:
    scope = "system_" if result.equations else ""
    leading: Row = {"method": result.method, "nobs": result.nobs}
    leading |= {"periods": result.periods} if result.periods else {}
    leading |= {f"{scope}df_model": result.df_model, f"{scope}df_resid": result.df_resid}
    trailing: Row = {}
    if result.equations:
        trailing = {k if k == "mcelroy_r2" else scope + k: v for k, v in result.fit.items()}
    for name, value in asdict(result.diagnostics).items():
        trailing |= _flatten(name, value)
    trailing |= _flatten("test", dict(enumerate(result.tests, start=1)))
    trailing |= _flatten(
        "rho", dict(enumerate(result.errors.rho if result.errors else (), start=1))
    )
    for name, equation in result.get_equations().items():
        yield {"equation": name, **leading, **equation.fit, **trailing}


def _iter_covariance_rows(result: ResultRecord) -> Iterator[Row]:
    equations = result.get_equations()
    pairs = [(name, term) for name in equations for term in equations[name].coefficients]
    columns = [_TERM + (f"[{name}]{term}" if result.equations else term) for name, term in pairs]
    for (name, term), row in zip(pairs, result.covariance.matrix, strict=True):
        yield {"equation": name, "term": term, **dict(zip(columns, row, strict=True))}


def _build_effect_tables(results: ResultCollection) -> list[pl.DataFrame]:
    tables = []
    for position, record in results.all_entries:
        for labels, result in _iter_results(record):
            cells = dict(zip(_SORT_KEYS, position, strict=True)) | labels
            literals = [pl.lit(value).alias(name) for name, value in cells.items()]
            tables += [table.select(*literals, pl.all()) for table in iter_effect_tables(result)]
    if not tables:
        raise UsageError("the table of effects needs absorbed effects, as in 'y ~ x | firm'")
    return tables


def build_table(
    results: ResultCollection, show: str, terms: Sequence[str]
) -> tuple[list[str], pl.DataFrame]:
    """The headers and rows of the table that --show names. Empty `terms` means all."""
    iterators: dict[str, Callable[[ResultRecord], Iterator[Row]]] = {
        "coefficients": partial(_iter_coefficient_rows, terms=terms),
        "fit": _iter_fit_rows,
        "covariance": _iter_covariance_rows,
        "first-stage": _iter_first_stage_rows,
        "margins": lambda result: _iter_derived_rows(result, result.margins),
        "periods": _iter_period_rows,
    }
    iterators["effects"] = lambda result: iter(())  # they are added as columns below
    # Batches have their coefficients as columns already, and need no records for them.
    batches = results.batches if show == "coefficients" else []
    entries = results.entries if batches else results.all_entries
    rows = [
        dict(zip(_SORT_KEYS, position, strict=True)) | labels | row
        for position, record in entries
        for labels, result in _iter_results(record)
        for row in iterators[show](result)
    ]
    if show in ("first-stage", "periods") and not rows:
        raise UsageError(NO_PERIODS if show == "periods" else NO_FIRST_STAGE)
    if show == "margins" and not rows:
        raise UsageError(NO_MARGINS)
    if any("kind" in row for row in rows):
        rows = [row | {"kind": row.get("kind", "coefficient")} for row in rows]
    keys = dict.fromkeys(key for row in rows for key in row)
    parts = [pl.DataFrame([pl.Series(k, [row.get(k) for row in rows], strict=False) for k in keys])]
    if show == "effects":
        parts = _build_effect_tables(results)
    for labels, numbers in (batch.build_coefficient_table() for batch in batches):
        parts.append(numbers.hstack([column.alias(_GROUP + column.name) for column in labels]))
    table = pl.concat(parts, how="diagonal_relaxed").sort(_SORT_KEYS, maintain_order=True)
    hidden = _SORT_KEYS if results.has_equations else (*_SORT_KEYS, "equation")
    columns = [column for column in table.cast({pl.Null: pl.Float64}) if column.name not in hidden]
    columns.sort(key=lambda column: not column.name.startswith(_GROUP))
    fixed_names = [column.name for column in columns if not column.name.startswith((_GROUP, _TERM))]
    user_names = (column.name[1:] for column in columns if column.name not in fixed_names)
    unique_names = iter(make_names_unique(user_names, fixed_names))
    headers = [c.name if c.name in fixed_names else next(unique_names) for c in columns]
    return headers, pl.DataFrame({str(index): column for index, column in enumerate(columns)})


def transpose_table(headers: Sequence[str], rows: pl.DataFrame, digits: int | None) -> Grid:
    """A table of few rows and many columns fits a page once it is transposed."""
    numbers = format_cells(rows.select(cs.numeric()), escape_control_characters, digits)
    cells = rows.with_columns(cs.string().fill_null(""), *numbers)
    lines = [(header, *column) for header, column in zip(headers, cells, strict=True)]
    return Grid(lines[:1], [lines[1:]], is_splittable=True)
