"""SPSS files (.sav and .zsav). pyreadstat reads user-missing values as missing."""

import re
from typing import Any

import polars as pl
import pyreadstat

from regress_cli.io.readstat import ReadstatReader

_DAY_FORMAT = re.compile(r"([AEJS]?DATE|MOYR|QYR|WKYR)[\d.]*")
_CLOCK_FORMAT = re.compile(r"(DATETIME|YMDHMS)[\d.]*")
_SECONDS_PER_DAY = 86_400
_DAYS_TO_1960 = 137_775  # from 14 October 1582, from which SPSS counts seconds


class SpssReader(ReadstatReader):
    _format_name = "SPSS"

    def _call_pyreadstat(self, file: Any, **options: Any) -> tuple[Any, Any]:
        return pyreadstat.read_sav(file, **options)

    def _get_frequency(self, display_format: str) -> str | None:
        if _CLOCK_FORMAT.fullmatch(display_format):
            return "clock"
        return "day" if _DAY_FORMAT.fullmatch(display_format) else None

    def _convert_dates(self, values: pl.Series, frequency: str) -> pl.Series:
        seconds = values - float(_DAYS_TO_1960 * _SECONDS_PER_DAY)
        if frequency == "clock":
            return (seconds * 1000).round()
        return (seconds.cast(pl.Int64, strict=False) // _SECONDS_PER_DAY).cast(pl.Float64)
