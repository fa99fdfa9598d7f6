"""Results saved as JSON: one object, one a line, or a comparison of several."""

from collections.abc import Sized
from typing import Any

import msgspec

from regress_cli.errors import DataError
from regress_cli.io.csv.fields import BOM
from regress_cli.io.sources import Source
from regress_cli.schema import (
    SCHEMA_VERSION,
    AnyRecord,
    ComparisonRecord,
    EffectValues,
    FailureRecord,
    ResultRecord,
    list_models,
)

_ERROR_HINT = "save one with, for example, regress ols 'y ~ x' data.csv -o model.json"


def read_saved_results(path: str) -> list[ResultRecord]:
    """Read every result in the file at `path`, omitting groups whose fit failed."""
    return list_models(read_saved_records(path))


def read_saved_records(path: str) -> list[AnyRecord]:
    """Read the record on each line of the file at `path`."""
    stream = Source(path).open()
    name = stream.name
    if not stream.peek(4096).removeprefix(BOM).lstrip().startswith(b"{"):
        raise DataError(f"{name} is not a saved result; {_ERROR_HINT}")
    try:
        documents = msgspec.json.Decoder().decode_lines(stream.read_all().removeprefix(BOM))
        records = [_convert_document(name, document) for document in documents]
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise DataError(f"{name} is damaged ({error}); fit the model and save it again") from None
    if not list_models(records):
        raise DataError(f"{name} holds no fitted model; {_ERROR_HINT}")
    return records


def _convert_document(name: str, document: Any) -> AnyRecord:
    version = document.get("schema") if isinstance(document, dict) else None
    if not isinstance(version, int) or version < 1:
        raise DataError(f"{name} is not a saved result; {_ERROR_HINT}")
    if version > SCHEMA_VERSION:
        raise DataError(
            f"{name} has schema {version}, and this regress reads up to {SCHEMA_VERSION}; "
            f"upgrade regress"
        )
    if "error" in document:
        return msgspec.convert(document, FailureRecord)
    record: AnyRecord
    if "models" in document:
        record = msgspec.convert(document, ComparisonRecord)
    else:
        record = msgspec.convert(document, ResultRecord)
    for result in list_models([record]):
        equations = result.get_equations().values()
        sizes = [len(equation.coefficients) for equation in equations]
        matrix = result.covariance.matrix
        is_square = len(matrix) == sum(sizes) and all(len(row) == len(matrix) for row in matrix)
        has_valid_roots = all(
            len(equation.design_info.root) == (len(equation.design_info.cell_coefficients) or size)
            and len({*map(len, equation.design_info.root)}) == 1
            for equation, size in zip(equations, sizes, strict=True)
        )
        if not (sizes and is_square and has_valid_roots and 0 < result.alpha < 1):
            raise msgspec.ValidationError("its coefficients and covariance do not match")
        if not all(_is_valid_effect(e) for each in equations for e in each.design_info.effects):
            raise msgspec.ValidationError("the levels and values of its effects do not match")
    return record


def _is_valid_effect(effect: EffectValues) -> bool:
    tables = [effect.estimates, *effect.null_vectors]
    columns: list[Sized] = [*effect.levels, *(column for table in tables for column in table)]
    return (
        bool(effect.names and effect.levels and effect.nobs)
        and all(len(table) == len(effect.names) for table in tables)
        and all(len(column) == len(effect.nobs) for column in columns)
    )
