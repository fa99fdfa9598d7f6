"""SAS data sets (.sas7bdat) and transport files (.xpt)."""

import os
import re
from typing import Any

import polars as pl
import pyreadstat

from regress_cli.io.readstat import ReadstatReader

_DAY_FORMAT = re.compile(
    r"(DATE|(DDMMYY|MMDDYY|YYMMDD|MMYY|YYMM|YYQR?)[BCDNPS]?|MONYY|YYMON|YEAR|JULIAN"
    r"|WEEKDAT[EX]|WORDDAT[EX]|([BE]|IS)8601DA|NLDATE|EURDFD[DE])[\d.]*"
)
_CLOCK_FORMAT = re.compile(r"(DATETIME|DATEAMPM|MDYAMPM|DTDATE|([BE]|IS)8601D[TNZ]|NLDATM)[\d.]*")
_TRANSPORT_RECORD_BYTES = 80


class SasReader(ReadstatReader):
    _format_name = "SAS"

    @property
    def _is_transport(self) -> bool:
        return self._magic == b"H"

    def _call_pyreadstat(self, file: Any, **options: Any) -> tuple[Any, Any]:
        if self._is_transport:
            return pyreadstat.read_xport(file, **options)
        return pyreadstat.read_sas7bdat(file, **options)

    def _verify_ending(self) -> None:
        if self._is_transport and self._file.seek(0, os.SEEK_END) % _TRANSPORT_RECORD_BYTES:
            raise EOFError("the last record is incomplete")

    def _get_frequency(self, display_format: str) -> str | None:
        if _CLOCK_FORMAT.fullmatch(display_format.upper()):
            return "clock"
        return "day" if _DAY_FORMAT.fullmatch(display_format.upper()) else None

    def _convert_dates(self, values: pl.Series, frequency: str) -> pl.Series:
        """SAS counts days and seconds from 1960; Stata counts days and milliseconds."""
        return (values * 1000).round() if frequency == "clock" else values
