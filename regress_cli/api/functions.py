"""The functions of the Python interface. Keywords are the command's options, with _ for -."""

import os
from collections.abc import Sequence
from typing import Any

lazy import pandas as pd

from regress_cli.api.request import Data
from regress_cli.api.result_types import Comparison, Result, ResultSet, run_command, wrap_results
from regress_cli.errors import UsageError, format_list, quote_text
from regress_cli.io.saved_results import read_saved_records
from regress_cli.models.registry import ESTIMATORS
from regress_cli.results.collection import ResultCollection
from regress_cli.schema import FailureRecord, format_group

type Saved = Result | Comparison | ResultSet | str | os.PathLike[str]


def fit(
    method: str, formula: str | Sequence[str], data: Data | Sequence[Data], **options: Any
) -> Any:
    """Fits `formula` by `method`, which is a command such as "ols".

    `data` is a path, a pandas or polars frame, or a list of them to stack. Returns a Result or,
    with `by`, windows or several responses, a ResultSet.
    """
    if method not in ESTIMATORS:
        raise UsageError(
            f"no method {quote_text(str(method))}; choose from {format_list(ESTIMATORS)}"
        )
    formulas = list(formula) if isinstance(formula, list | tuple) else [formula]
    return wrap_results(*run_command(method, formulas, data, [], options))


def compare(
    models: Saved | Sequence[Saved] = (), data: Data | Sequence[Data] | None = None, **options: Any
) -> Any:
    """Sets results or saved files side by side; or, with `data`, fits formulas on common rows,
    or the columns that `model` lists.

    Returns a Comparison or, with `by`, a ResultSet of them.
    """
    models = [models] if isinstance(models, str | os.PathLike | Result | Comparison) else models
    if data is not None:
        return wrap_results(*run_command("compare", list(models), data, [], options))
    if not models:
        raise UsageError("compare needs results, or formulas and data")
    return wrap_results(*run_command("compare", [], [], models, options))


def predict(model: Saved, data: Data | Sequence[Data], **options: Any) -> pd.DataFrame:
    """The rows of `data`, with fitted values and intervals from a result or a saved file."""
    result = model if isinstance(model, Result | Comparison | ResultSet) else load_result(model)
    return result.predict(data, **options)


def describe(data: Data | Sequence[Data], **options: Any) -> pd.DataFrame:
    """Summary statistics, one row per column of `data`. `attrs` has the warnings and notes."""
    results, _ = run_command("describe", [], data, [], options)
    assert results.description is not None
    frame = results.description.build_table().to_pandas()
    frame.attrs.update(warnings=results.warnings, notes=results.description.notes)
    return frame


def load_result(path: str | os.PathLike[str]) -> Any:
    """Reads saved JSON: a Result or a Comparison or, if it holds several, a ResultSet of them."""
    if not isinstance(path, str | os.PathLike):
        raise UsageError(f"expected the path of a saved result, not {quote_text(repr(path))}")
    records = read_saved_records(os.fspath(path))
    results = ResultCollection.from_records(records)
    for record in records:
        prefix = f"{format_group(record.group)}: " if record.group else ""
        if isinstance(record, FailureRecord):
            results.failures.append(prefix + record.error)
        else:
            results.warnings += [prefix + warning for warning in record.warnings]
    return wrap_results(results, None)
