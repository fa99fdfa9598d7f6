"""What is written, where, and in which format."""

import os
import re

from msgspec import Struct

from regress_cli.errors import UsageError

FIGURE_EXTENSIONS = (".png", ".svg", ".pdf")
NO_FIRST_STAGE = (
    "the first-stage table needs a model fitted by iv, with instruments as in 'y ~ x + [p ~ z]'"
)
NO_MARGINS = "the table of margins needs --margins, as in --margins x,g"
NO_PERIODS = "the table of periods needs a model fitted by fmb"
_FORMATS_BY_EXTENSION = {
    **dict.fromkeys((".txt", ".log", ".out"), "table"),
    **dict.fromkeys((".json", ".jsonl", ".ndjson"), "json"),
    **dict.fromkeys((".md", ".markdown"), "markdown"),
    **dict.fromkeys((".html", ".htm"), "html"),
    ".csv": "csv",
    ".tex": "latex",
    **{f".{name}": name for name in ("docx", "xlsx", "parquet")},
}
_UNSUPPORTED_EXTENSION = r"\.(xls|ods|dta|tsv|gz|bz2|xz|zst|zip|doc|rtf|pdf|png|svg)"


class OutputOptions(Struct, frozen=True):
    """Each field is the option of the same name."""

    format: str = "table"
    output: str | None = None
    show: str | None = None
    plot: str | None = None
    stars: bool = False
    keep: tuple[str, ...] = ()
    drop: tuple[str, ...] = ()
    stats: str | None = None
    add_row: tuple[str, ...] = ()
    label: tuple[str, ...] = ()
    labels: str | None = None
    title: str | None = None
    no_notes: bool = False
    digits: int | None = None
    strict: bool = False
    quiet: bool = False

    @property
    def table(self) -> str | None:
        """The one table to write, if not the whole summary or record."""
        return self.show or ("coefficients" if self.format in ("csv", "parquet") else None)

    @property
    def is_data(self) -> bool:
        """Whether the format is for programs, with exact numbers and the columns' own names."""
        return self.format in ("json", "csv", "parquet")

    @property
    def is_binary(self) -> bool:
        return self.format in ("docx", "xlsx", "parquet")


def infer_format(path: str | None, default: str) -> str:
    extension = os.path.splitext(path or "")[1].lower()
    if re.fullmatch(_UNSUPPORTED_EXTENSION, extension):
        remedy = "a figure needs --plot" if extension in FIGURE_EXTENSIONS else "or give -f"
        raise UsageError(
            f"-o cannot write {extension} files; use .txt, .json, .csv, .md, .tex, .html, "
            f".docx, .xlsx or .parquet ({remedy})"
        )
    return _FORMATS_BY_EXTENSION.get(extension, default)
