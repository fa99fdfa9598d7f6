"""Zip archives, SPSS and SAS files, formats that are not read, and encoding remedies."""

import gzip
import pickle
import re
import subprocess
import zipfile
from datetime import date, datetime
from pathlib import Path

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from support import REGRESS, fit_csv, fit_json, get_statistic, run_failing, write_input

from regress_cli.io import readstat
from regress_cli.io.formats import open_reader
from regress_cli.io.options import InputOptions
from regress_cli.io.sources import Source

FRAME = pd.DataFrame({"y": [1.5, 4.0, 6.25, 2.0, 3.0, 5.5], "x": [1.0, 2.0, 3.5, 4.0, 5.0, 7.0]})
TABLE = FRAME.to_csv(index=False)
WRITERS = {
    "sav": pyreadstat.write_sav,
    "zsav": lambda *args, **options: pyreadstat.write_sav(*args, compress=True, **options),
    "xpt": pyreadstat.write_xport,
}


def assert_fit(path, *options):
    result = fit_json("ols", "y ~ x", path, *options)
    assert result["nobs"] == len(FRAME)
    expected = np.polyfit(FRAME["x"], FRAME["y"], 1)[::-1]
    np.testing.assert_allclose(get_statistic(result, "estimate"), expected)


def write_zip(members):
    with zipfile.ZipFile("data.zip", "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return "data.zip"


def test_zip_ignores_documentation_and_hidden_files():
    members = {"d/": "", "d/a.csv": TABLE, "__MACOSX/d/._a.csv": "x", "README.txt": "x"}
    assert_fit(write_zip(members))


@pytest.mark.parametrize("method", ["to_excel", "to_parquet", "to_stata"])
def test_zip_member_has_any_format(method):
    getattr(FRAME, method)("member.xlsx")
    assert_fit(write_zip({"member": Path("member.xlsx").read_bytes()}))


def test_member_selects_among_tables():
    path = write_zip({"a.csv": "y,x\n1,2\n", "d/b.csv": TABLE})
    assert "--member" in run_failing(3, "ols", "y ~ x", path)
    assert_fit(path, "--member", "d/b.csv")
    assert_fit(path, "--member", "b.csv")
    assert "'a.csv'" in run_failing(2, "ols", "y ~ x", path, "--member", "c.csv")
    assert "not a zip" in run_failing(2, "ols", "y ~ x", write_input(TABLE), "--member", "a.csv")


def test_zip_crc_is_verified_beyond_the_selected_table():
    path = Path(write_zip({"a.csv": TABLE + "\na,b\n" + "1,2\n" * 600_000 + "7,7\n"}))
    path.write_bytes(path.read_bytes().replace(b"7,7\n", b"8,7\n"))
    assert "CRC" in run_failing(3, "ols", "y ~ x", path, "--table", "1")


def test_zip_from_a_pipe_is_read_twice():
    content = Path(write_zip({"a.csv": TABLE})).read_bytes()
    command = [REGRESS, "ols", "y ~ x", "--show", "rows", "-f", "csv"]
    process = subprocess.run(command, input=content, capture_output=True, check=True)
    assert process.stdout.splitlines()[-1].startswith(b"5.5,7.0,")


@pytest.mark.parametrize("extension", WRITERS)
@pytest.mark.parametrize("cell_count", [4, 8, 1000])
def test_readstat_formats_are_read_in_batches(extension, cell_count, monkeypatch):
    monkeypatch.setattr(readstat, "_CELLS_PER_READ", cell_count)
    WRITERS[extension](FRAME, "data")
    assert_fit("data")


@pytest.mark.parametrize("write", [*WRITERS.values(), pyreadstat.write_dta])
def test_readstat_dates_and_variable_labels(write):
    dated = FRAME.assign(d=date(1958, 3, 31), t=datetime(2020, 1, 31, 16, 0, 5), s="a")
    write(dated, "data", column_labels={"y": "Yield"})
    assert open_reader(Source("data"), InputOptions()).headers.labels == {"y": "Yield"}
    rows = fit_csv("ols", "y ~ x", "data", "--show", "rows")
    assert rows.loc[0, ["d", "t", "s"]].tolist() == ["1958-03-31", "2020-01-31 16:00:05", "a"]


@pytest.mark.parametrize("extension", WRITERS)
def test_truncated_readstat_file_is_rejected(extension):
    WRITERS[extension](FRAME, "data")
    path = write_input(Path("data").read_bytes()[:-30])
    assert "truncated" in run_failing(3, "ols", "y ~ x", path)


def test_spss_value_labels_and_user_missing_values():
    pyreadstat.write_sav(
        FRAME.assign(g=[1.0, 1, 2, 2, 2, 9]),
        "data.sav",
        variable_value_labels={"g": {1: "low", 2: "high", 9: "refused"}},
        missing_ranges={"g": [9]},
    )
    result = fit_json("ols", "y ~ g", "data.sav")
    assert "high" in list(result["coefficients"])[1]
    np.testing.assert_allclose(get_statistic(result, "estimate"), [2.75, 1.0])


@pytest.mark.parametrize(
    ("content", "name"),
    [
        (gzip.compress(b"X\n\0\0\0\3\0\4\4\1"), ".rds"),
        (gzip.compress(b"RDX3\nX\n\0\0\0\3"), ".RData"),
        (b"\n<!DOCTYPE html>\n<html></html>", "HTML"),
        (b"%PDF-1.7\n", "PDF"),
        (b"ARROW1\0\0", "Feather"),
        (b"SQLite format 3\0", "SQLite"),
        (b"\x89HDF\r\n\x1a\n", "HDF5"),
        (pickle.dumps({"y": [1, 2]}), "pickle"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_unsupported_format_is_named(content, name):
    assert name in run_failing(3, "ols", "y ~ x", write_input(content))


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-be"])
def test_encoding_remedy_succeeds(encoding):
    path = write_input(TABLE.encode(encoding))
    assert_fit(path, *re.search(r"--encoding \S+", run_failing(3, "ols", "y ~ x", path))[0].split())


def test_utf16_option_without_a_bom_names_the_byte_order():
    path = write_input(TABLE.encode("utf-16-be"))
    assert "--encoding utf-16-be" in run_failing(3, "ols", "y ~ x", path, "--encoding", "utf-16")
