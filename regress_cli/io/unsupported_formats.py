"""Formats that are recognized but not read, each with a way to convert it."""

import re

from regress_cli.errors import DataError
from regress_cli.io.sources import Stream

_TEXT_START = rb"(\xef\xbb\xbf)?\s*"
_DOWNLOAD_REMEDY = "download the data file itself, or save the table as CSV"
# The magic bytes as a regular expression, the description, and the remedy.
_FORMATS = (
    (
        rb"[XB]\n(\0\0\0[\x02\x03]|[\x02\x03]\0\0\0)|A\n[23]\n\d{6}\n\d{6}\n",
        "an R data file (.rds)",
        'convert it in R with write.csv(readRDS(path), "data.csv")',
    ),
    (
        rb"RD[XAB][23]\n",
        "an R workspace (.RData)",
        'convert it in R with write.csv(get(load(path)[1]), "data.csv")',
    ),
    (
        _TEXT_START + rb"(?is:(<\?xml.*?>\s*)?(<!--.*?-->\s*)*"
        rb"<(!doctype\s+html|(html|head|body|table|meta|script)(>|\s+[\w:-]+=)))",
        "an HTML page",
        _DOWNLOAD_REMEDY,
    ),
    (_TEXT_START + rb"<\?xml\s", "an XML document", _DOWNLOAD_REMEDY),
    (rb"%PDF-\d", "a PDF document", _DOWNLOAD_REMEDY),
    (
        rb"version https://git-lfs",
        "a Git LFS pointer",
        "fetch the data file with git lfs pull",
    ),
    (
        rb"ARROW1\0|FEA1\0|\xff{4}..\0\0",
        "a Feather or Arrow file",
        'convert it with polars.read_ipc(path).write_parquet("data.parquet")',
    ),
    (
        rb"SQLite format 3\0",
        "an SQLite database",
        "export a table with sqlite3 -header -csv FILE 'select * from NAME'",
    ),
    (rb"(?s).{8}DUCK.\0", "a DuckDB database", "export a table with COPY name TO 'data.parquet'"),
    (rb"MATLAB \d\.\d MAT-file", "a MATLAB file", "save the table as CSV with writetable"),
    (
        rb"\x89HDF\r\n",
        "an HDF5 file",
        'convert it with pandas.read_hdf(path).to_parquet("data.parquet")',
    ),
    (
        rb"\x80([\x04\x05]\x95|[\x02\x03][c\]}(])",
        "a Python pickle",
        'if you trust it, convert it with pandas.read_pickle(path).to_parquet("data.parquet")',
    ),
    (rb"\x93NUMPY", "a NumPy array", "save it with numpy.savetxt, and add --no-header"),
    (
        rb"\*\*COMPRESSED\*\*",
        "a SAS CPORT file",
        "restore it with PROC CIMPORT, and use the .sas7bdat file",
    ),
    (rb"\0\x01\0\0Standard (Jet|ACE)", "an Access database", "export a table as CSV"),
    (rb"7z\xbc\xaf\x27\x1c|Rar!\x1a\x07", "a 7z or RAR archive", "extract its files first"),
    (rb"(?s).{257}ustar(\0|  \0)", "a tar archive", "extract its files first, with tar -xf"),
)


def reject_unsupported_format(stream: Stream) -> None:
    prefix = stream.peek(512)
    for pattern, description, remedy in _FORMATS:
        if re.match(pattern, prefix):
            raise DataError(f"{stream.name} is {description}, which is not read; {remedy}")
