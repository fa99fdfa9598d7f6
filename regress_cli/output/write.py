"""Choosing what to write of the results, and the writer for its format."""

from typing import IO

from regress_cli.output import csv, json_lines, text
from regress_cli.output.comparison import build_comparison
from regress_cli.output.document import DocumentPart, Terminal
from regress_cli.output.html import Html
from regress_cli.output.latex import Latex
from regress_cli.output.markdown import Markdown
from regress_cli.output.markup import Markup
from regress_cli.output.options import OutputOptions
from regress_cli.output.summary import build_summary
from regress_cli.output.tables import build_table, transpose_table
from regress_cli.output.term_selection import select_terms
from regress_cli.results.collection import ResultCollection
from regress_cli.results.table_stream import TableStream
from regress_cli.schema import ComparisonRecord, FailureRecord, ResultRecord
lazy from regress_cli.output import docx, parquet, xlsx
lazy from regress_cli.output.description import build_description

_MARKUPS: dict[str, Markup] = {"markdown": Markdown(), "latex": Latex(), "html": Html()}


def write_results(
    out: IO[bytes], results: ResultCollection, options: OutputOptions, terminal: Terminal | None
) -> None:
    is_data = options.is_data
    if results.description and is_data:
        return _write_table(out, results.description.open_stream(), options, terminal)
    documents: list[list[DocumentPart]]
    if results.description:
        _validate_row_count(results.description.rows.height, options)
        documents = [build_description(results.description, options, terminal)]
    elif options.table or results.rows or results.windows:
        stream = open_table(results, options)
        if options.show != "fit" or is_data or options.format == "xlsx":
            return _write_table(out, stream, options, terminal)
        [rows] = stream.parts
        if len(rows) >= len(stream.headers):
            return _write_table(out, stream, options, terminal)
        documents = [[transpose_table(stream.headers, rows, options.digits)]]
    elif is_data:
        return json_lines.write_records(out, results.records, to_terminal=terminal is not None)
    else:
        if options.is_binary:
            fits = (record for record in results.records if isinstance(record, ResultRecord))
            equations = (each for record in fits for each in record.get_equations().values())
            _validate_row_count(sum(len(each.coefficients) for each in equations), options)
        terms = _select_compared_terms(results, options)
        documents = [
            build_summary(record, options)
            if isinstance(record, ResultRecord)
            else build_comparison(record, terms, options)
            for record in results.records
            if not isinstance(record, FailureRecord)
        ]
    if options.is_binary:
        write_document = docx.write_document if options.format == "docx" else xlsx.write_document
        return write_document(out, [part for parts in documents for part in parts])
    if options.format == "table":
        pages = "\n".join(text.render_document(parts, terminal) for parts in documents)
    else:
        pages = _MARKUPS[options.format].render_document([p for parts in documents for p in parts])
    out.write(pages.encode())
    return None


def _validate_row_count(min_row_count: int, options: OutputOptions) -> None:
    """Refuses a document that is certain to be too long, before the cost of formatting it."""
    if options.format == "docx":
        docx.validate_row_count(min_row_count)
    elif options.format == "xlsx":
        xlsx.validate_row_count(min_row_count)


def open_table(results: ResultCollection, options: OutputOptions) -> TableStream:
    """The input's rows with their results, the windows, or the table that --show names."""
    if results.windows and options.show == "fit":
        return results.windows.open_evaluation()
    if results.windows and options.format in ("xlsx", "parquet"):
        return results.windows.open_stream(has_typed_dates=True)
    if table := results.rows or results.windows or results.description:
        return table.open_stream()
    terms = _select_compared_terms(results, options) if options.keep or options.drop else []
    headers, rows = build_table(results, options.show or "coefficients", terms)
    return TableStream(headers, [rows])


def _select_compared_terms(results: ResultCollection, options: OutputOptions) -> list[str]:
    """Over all groups, since a level that --keep names may be absent from some."""
    models = (m for r in results.records if isinstance(r, ComparisonRecord) for m in r.models)
    equations = [each for model in models for each in model.get_equations().values()]
    return select_terms(equations, options.keep, options.drop)


def _write_table(
    out: IO[bytes], stream: TableStream, options: OutputOptions, terminal: Terminal | None
) -> None:
    if options.format == "csv":
        csv.write_table(out, stream, to_terminal=terminal is not None)
    elif options.format == "json":
        json_lines.write_table(out, stream, to_terminal=terminal is not None)
    elif options.format == "parquet":
        parquet.write_table(out, stream)
    elif options.format == "xlsx":
        xlsx.write_table(out, stream, options.digits)
    elif options.format == "docx":
        docx.write_table(out, stream, options.digits)
    elif options.format == "table":
        text.write_table(out, stream, options.digits)
    else:
        _MARKUPS[options.format].write_table(out, stream, options.digits)
