"""Several models side by side, in the layout of a journal table."""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import zip_longest

from msgspec import Struct
from msgspec.structs import replace

from regress_cli.output.comparison_notes import build_notes, list_compared_tests
from regress_cli.output.document import DocumentPart, Grid, Notes, Row, Title
from regress_cli.output.effect_rows import has_fixed_effects, iter_effect_rows
from regress_cli.output.labels import Labeler, build_labeler
from regress_cli.output.number_format import format_fixed, format_scaled, format_stars
from regress_cli.output.options import OutputOptions
from regress_cli.output.statistic_rows import (
    DEFAULT_STATISTICS,
    JOURNAL_STATISTICS,
    iter_statistic_rows,
    parse_added_row,
    parse_statistics,
)
from regress_cli.output.summary import build_tests_grid, get_method_name
from regress_cli.output.term_selection import TermKey, compute_term_key
from regress_cli.schema import ComparisonRecord, Equation, Number, ResultRecord, format_group

_DEFAULT_DIGITS = 3
_JOURNAL_FORMATS = ("latex", "html", "docx", "xlsx")


class _Column(Struct, frozen=True):
    index: int
    model: ResultRecord
    name: str
    equation: Equation


def build_comparison(
    comparison: ComparisonRecord, terms: Sequence[str], options: OutputOptions
) -> list[DocumentPart]:
    """One column per model and one row per entry of `terms`; systems get a grid per equation."""
    models = comparison.models
    labeler = build_labeler([comparison], options)
    is_journal = options.format in _JOURNAL_FORMATS
    if is_journal and not options.keep:
        instrumented = {term for model in models for term in model.instrumented}
        terms = sorted(terms, key=lambda term: term not in instrumented)
    system_names = {name for model in models for name in model.equations}
    tables: dict[str, list[_Column]] = {}
    for index, model in enumerate(models):
        for name, equation in model.get_displayed_equations().items():
            key = name if name in system_names else equation.response if system_names else ""
            tables.setdefault(key, []).append(_Column(index, model, name, equation))
    parts: list[DocumentPart] = [Title(options.title)] if options.title else []
    parts += [Title(format_group(comparison.group), False)] if comparison.group else []
    for name, columns in tables.items():
        parts += [Title(labeler(name), False)] if name else []
        sections = _build_sections(comparison, columns, terms, options, labeler)
        header_rows = list(_iter_header_rows(comparison, columns, name, labeler))
        parts.append(Grid(header_rows, [each for each in sections if each], is_splittable=True))
    if tests := list_compared_tests(comparison, is_journal):
        parts.append(build_tests_grid(tests))
    if not options.no_notes:
        parts.append(Notes(build_notes(comparison, options, labeler, is_journal)))
    return parts


def _describe_method(model: ResultRecord, models: Sequence[ResultRecord]) -> str:
    """Beside a random-effects model, OLS with an intercept for each unit is "Fixed effects"."""
    random_models = [each for each in models if each.errors and each.errors.model == "random"]
    if any(model is each for each in random_models):
        return "Random effects"
    units = {each.design_info.panel or "" for each in random_models if each.design_info}
    if model.method == "ols" and any(has_fixed_effects(model, unit) for unit in units):
        return "Fixed effects"
    name = get_method_name(model)
    name = name.title() if model.method in ("logit", "probit", "poisson") else name
    ratio_name = "rate ratios" if model.method == "poisson" else "odds ratios"
    return f"{name}, {ratio_name}" if model.ratios else name


def _get_given_name(column: _Column) -> str:
    """The model's name, unless the parser derived it from the response, as `y` or `y_2`."""
    name, response = column.model.name, column.equation.response
    defaults = {response, response.partition(" - ")[0]}  # `ret - rf` is named `ret`
    return "" if defaults & {name, re.sub(r"_\d+$", "", name)} else name


def _iter_header_rows(
    comparison: ComparisonRecord, columns: list[_Column], title: str, labeler: Labeler
) -> Iterator[Row]:
    """Rows that distinguish the columns. A response common to all is the top-left cell."""
    responses = [labeler(column.equation.response) for column in columns]
    is_shared = len(set(responses)) == 1
    yield (responses[0] if is_shared else "", *(f"({column.index + 1})" for column in columns))
    names = [_get_given_name(column) if column.name != title else "" for column in columns]
    if any(names):
        yield ("", *names)
    if not is_shared:
        yield ("", *responses)
    groups = [column.model.group for column in columns]
    for name in dict.fromkeys(name for group in groups for name in group):
        if name not in comparison.group:
            yield (labeler(name), *(group.get(name, "") for group in groups))
    methods = [_describe_method(column.model, comparison.models) for column in columns]
    if set(methods) != {"OLS"} and methods != names:
        yield ("", *methods)


def _select_statistics(models: Sequence[ResultRecord], options: OutputOptions) -> list[str]:
    if options.stats is not None:
        return parse_statistics(options.stats, models)
    names = JOURNAL_STATISTICS if options.format in _JOURNAL_FORMATS else DEFAULT_STATISTICS
    has_one_covariance = len({model.covariance.type for model in models}) == 1
    return [name for name in names if name != "covariance" or not has_one_covariance]


def _align_terms(terms: Sequence[str], columns: list[_Column]) -> Iterator[tuple[str, list[str]]]:
    """Yields each row's term with its spelling in each of `columns`, or "" where it is absent."""
    spellings: dict[TermKey, list[str]] = {}
    for term in terms:
        spellings.setdefault(compute_term_key(term), []).append(term)
    present = [{*column.equation.coefficients, *column.equation.omitted} for column in columns]
    for group in spellings.values():
        by_column = ([term for term in group if term in each] for each in present)
        for names in zip_longest(*by_column, fillvalue=""):  # several if one model repeats a term
            yield next(filter(None, names)), list(names)


def _build_sections(
    comparison: ComparisonRecord,
    columns: list[_Column],
    terms: Sequence[str],
    options: OutputOptions,
    labeler: Labeler,
) -> list[list[Row]]:
    digits = _DEFAULT_DIGITS if options.digits is None else options.digits
    estimates: list[Row] = []
    for term, names in _align_terms(terms, columns):
        cells = (
            _format_coefficient(column.equation, name, digits, options.stars)
            for column, name in zip(columns, names, strict=True)
        )
        estimate_cells, error_cells = zip(*cells, strict=True)
        if any(estimate_cells):
            estimates += [(labeler(term), *estimate_cells), ("", *error_cells)]
    fits = [(column.model, column.equation) for column in columns]
    settings = list(iter_effect_rows(fits, set(terms), labeler))
    for text in options.add_row:
        label, *values = parse_added_row(text, len(comparison.models))
        settings.append((label, *(values[column.index] for column in columns)))
    selected = _select_statistics(comparison.models, options)
    statistics = [
        row for name in selected for row in iter_statistic_rows(name, fits, digits, labeler)
    ]
    labels = {term: labeler(term) for term in terms}
    return [
        estimates,
        list(_iter_derived_rows(columns, digits, options.stars, labeler)),
        *(
            [settings, statistics]
            if options.format in _JOURNAL_FORMATS
            else [settings + statistics]
        ),
        list(_iter_ratio_rows(comparison, columns, labels)) if "se_ratio" in selected else [],
        _build_term_rows("VIF", [c.model.diagnostics.vif or {} for c in columns], labels, 2),
    ]


def _iter_derived_rows(
    columns: list[_Column], digits: int, has_stars: bool, labeler: Labeler
) -> Iterator[Row]:
    """The estimates, then the margins. A system's margins go to the grid of their equation."""
    equations = []
    for column in columns:
        prefix = f"[{column.name}]" if column.model.equations else ""
        quantities = column.model.estimates | {
            f"Margin, {labeler(name.removeprefix(prefix))}": margin
            for name, margin in column.model.margins.items()
            if name.startswith(prefix)
        }
        equations.append(replace(column.equation, coefficients=quantities, omitted=[]))
    names = dict.fromkeys(name for each in equations for name in each.coefficients)
    for name in sorted(names, key=lambda name: name.startswith("Margin, ")):
        cells = (_format_coefficient(each, name, digits, has_stars) for each in equations)
        estimate_cells, error_cells = zip(*cells, strict=True)
        yield from ((name, *estimate_cells), ("", *error_cells))


def _format_coefficient(
    equation: Equation, term: str, digits: int, has_stars: bool
) -> tuple[str, str]:
    coefficient = equation.coefficients.get(term)
    if coefficient is None:
        return ("omitted" if term in equation.omitted else ""), ""
    suffix = format_stars(coefficient.p_value) if has_stars else ""
    estimate = format_scaled(coefficient.estimate, digits)
    error = format_scaled(coefficient.std_error, digits)
    return estimate + suffix, "(" + error + ")"


def _iter_ratio_rows(
    comparison: ComparisonRecord, columns: list[_Column], labels: Mapping[str, str]
) -> Iterator[Row]:
    """Ratios of standard errors. The row names a baseline that is not one of `columns`."""
    displayed = {
        (c.equation.formula, f"{get_method_name(c.model)} with {c.model.covariance.type} errors")
        for c in columns
    }
    by_key = {(ratio.model, ratio.equation): ratio for ratio in comparison.std_error_ratios}
    by_heading: dict[str, list[Mapping[str, Number]]] = {}
    for position, column in enumerate(columns):
        if ratio := by_key.get((column.index, column.name)):
            is_displayed = (column.equation.formula, ratio.baseline) in displayed
            heading = "SE ratio" if is_displayed else f"SE ratio to {ratio.baseline}"
            by_heading.setdefault(heading, [{} for _ in columns])[position] = ratio.ratios
    for heading, ratios in by_heading.items():
        yield from _build_term_rows(heading, ratios, labels, 3)


def _build_term_rows(
    heading: str, columns: Sequence[Mapping[str, Number]], labels: Mapping[str, str], digits: int
) -> list[Row]:
    return [
        (f"{heading}, {label}", *(format_fixed(c[t], digits) if t in c else "" for c in columns))
        for t, label in labels.items()
        if any(t in column for column in columns)
    ]
