"""Econometrics from the command line, and from Python: see docs/python.md."""

from regress_cli.errors import DataError, FileError, ModelError, RegressError, UsageError
lazy from regress_cli.api.functions import compare, describe, fit, load_result, predict
lazy from regress_cli.api.result_types import Comparison, Result, ResultSet

__version__ = "0.1.0"
__all__ = [
    "Comparison",
    "DataError",
    "FileError",
    "ModelError",
    "RegressError",
    "Result",
    "ResultSet",
    "UsageError",
    "compare",
    "describe",
    "fit",
    "load_result",
    "predict",
]
