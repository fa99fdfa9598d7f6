"""The tests and notes below a comparison."""

from collections.abc import Callable, Iterator

from msgspec.structs import replace

from regress_cli.output.confidence_set import format_anderson_rubin
from regress_cli.output.number_format import STARS_NOTE
from regress_cli.output.options import OutputOptions
from regress_cli.output.summary import format_dropped_rows, format_weights, list_tests
from regress_cli.schema import ComparisonRecord, Diagnostics, ResultRecord, Test

_WALD_LABEL = "({}) against ({}), Wald"


def list_compared_tests(comparison: ComparisonRecord, is_journal: bool) -> list[tuple[str, Test]]:
    """Returns (label, test) pairs; with `is_journal`, only those of --test and --diagnostics."""
    nested = [] if is_journal else comparison.tests
    tests = [(_WALD_LABEL.format(*(i + 1 for i in test.models)), test) for test in nested]
    for number, model in enumerate(comparison.models, 1):
        diagnostics = model.diagnostics
        is_requested = diagnostics.vif is not None or diagnostics.reset or diagnostics.ljung_box
        if is_journal and not is_requested:
            model = replace(model, diagnostics=Diagnostics())
        tests += [(f"({number}) {label}", test) for label, test in list_tests(model)]
    return tests


def _merge_notes(texts: list[tuple[int, str]], model_count: int) -> Iterator[str]:
    """Deduplicates (model index, text) pairs, and adds the model numbers unless all match."""
    for text in dict.fromkeys(text for _, text in texts if text):
        numbers = dict.fromkeys(f"({index + 1})" for index, note in texts if note == text)
        yield text if len(numbers) == model_count else f"{', '.join(numbers)}: {text}"


def _format_error_note(models: list[ResultRecord], get_label: Callable[[str], str]) -> str:
    """One sentence for the covariances of all `models`."""
    numbers: dict[str, list[str]] = {}
    for number, model in enumerate(models, 1):
        covariance = model.covariance
        text = covariance.description
        if covariance.type == "classical":
            text = "Fama-MacBeth" if model.method == "fmb" else "classical"
        elif covariance.type.startswith("hc"):
            text = f"robust to heteroskedasticity ({covariance.type.upper()})"
        elif covariance.clusters and text.startswith("clustered"):
            variant = f" ({covariance.type.upper()})" * (covariance.type != "cluster")
            text = f"clustered by {' and '.join(map(get_label, covariance.clusters))}{variant}"
        numbers.setdefault(text, []).append(f"({number})")
    clauses = [
        text + f" in {', '.join(each)}" * (len(numbers) > 1) for text, each in numbers.items()
    ]
    return f"Standard errors, in parentheses, are {'; '.join(clauses)}."


def build_notes(
    comparison: ComparisonRecord,
    options: OutputOptions,
    get_label: Callable[[str], str],
    is_journal: bool,
) -> list[str]:
    """With `is_journal`, one paragraph of only what is needed to interpret the estimates."""
    models = comparison.models

    def merge_notes(format_note: Callable[[ResultRecord], str]) -> Iterator[str]:
        return _merge_notes(list(enumerate(map(format_note, models))), len(models))

    def format_names(heading: str, names: list[str]) -> str:
        return f"{heading}: {', '.join(names)}." if any(names) else ""

    def format_errors(model: ResultRecord) -> str:
        if model.errors is None or (is_journal and model.errors.model == "random"):
            return ""
        return f"Errors: {model.errors.description}."

    stars = [STARS_NOTE] * options.stars
    margins = [(i, n) for i, m in enumerate(models) for n in m.notes if n.startswith("Margins")]
    settings = [
        *merge_notes(lambda m: format_names("Weights", [format_weights(m)])),
        *merge_notes(format_errors),
        *merge_notes(lambda m: format_names("Instruments", list(map(get_label, m.instruments)))),
        *merge_notes(lambda m: format_names("Restrictions", m.restrictions)),
        *_merge_notes(margins, len(models)),
    ]
    if is_journal:
        return [" ".join([_format_error_note(models, get_label), *settings, *stars])]
    ratios = [
        (r.model, f"SE ratios are against {r.baseline}.") for r in comparison.std_error_ratios
    ]
    return [
        *merge_notes(lambda m: f"Standard errors, in brackets, are {m.covariance.description}."),
        *stars,
        *settings,
        *merge_notes(lambda m: "".join(format_anderson_rubin(m, options.digits))),
        *merge_notes(lambda m: "".join(format_dropped_rows(m))),
        *_merge_notes(ratios, len(models)),
        *comparison.notes,
    ]
