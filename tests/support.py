"""Running the command line in the test's own process, which saves the imports each time."""

import io
import json
import sys
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from regress_cli.cli.main import run_command_line

ROOT = Path(__file__).resolve().parent.parent
SAMPLES = ROOT / "sample_data"
REGRESS = str(Path(sys.executable).with_name("regress"))  # for tests that need a real process


@dataclass
class CliRun:
    status: int
    out: str
    err: str


def run_cli(*arguments):
    out, err = io.TextIOWrapper(io.BytesIO(), "utf-8"), io.StringIO()
    with redirect_stdout(out), redirect_stderr(err), np.errstate():
        status = run_command_line([str(argument) for argument in arguments])
    out.flush()
    return CliRun(status, out.buffer.getvalue().decode(), err.getvalue())


def run_successfully(*arguments):
    process = run_cli(*arguments)
    assert process.status == 0, process.err
    return process.out


def run_failing(status, *arguments):
    """The message of a run that must fail with `status`, in one line and with no output."""
    process = run_cli(*arguments)
    assert (process.status, process.out) == (status, ""), process.err
    assert process.err.count("\n") == 1, process.err
    return process.err


def fit_json(*arguments):
    return json.loads(run_successfully(*arguments, "-f", "json"))


def fit_json_lines(*arguments):
    return [json.loads(line) for line in run_successfully(*arguments, "-f", "json").splitlines()]


def fit_csv(*arguments):
    return pd.read_csv(io.StringIO(run_successfully(*arguments, "-f", "csv")))


def get_statistic(result, name):
    """One statistic of every coefficient of a result or an equation; null is NaN."""
    return np.array([each[name] for each in result["coefficients"].values()], float)


def read_sample(name):
    return pd.read_csv(SAMPLES / f"{name}.csv")


def write_input(data, name="data.csv"):
    """Writes a frame, a dictionary of columns, text or bytes; gives the file's name."""
    if isinstance(data, str | bytes):
        Path(name).write_bytes(data.encode() if isinstance(data, str) else data)
    else:
        pd.DataFrame(data).to_csv(name, index=False)
    return name
