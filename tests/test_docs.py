"""The docs are current, and their examples run.

Every `sh` and `python` block runs, in a directory that holds a copy of sample_data/. A `console`
block does not: it is for commands that need the reader's own files, a cluster, or minutes to run.
"""

import os
import re
import runpy
import shlex
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from support import REGRESS, ROOT, SAMPLES, fit_csv, read_sample, run_successfully

from regress_cli.options import COMMAND_NAMES

DOCS = ROOT / "docs"
PAGE_GENERATORS = runpy.run_path(str(DOCS / "generate.py"))["PAGES"]
PAGES = [ROOT / "README.md", *sorted(DOCS.glob("*.md"))]
CODE_BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.M | re.S)
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def run_script(script):
    path = os.pathsep.join([str(Path(REGRESS).parent), os.environ["PATH"]])
    process = subprocess.run(
        ["bash", "-e", "-o", "pipefail", "-c", script],
        env=os.environ | {"PATH": path},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    assert process.returncode == 0, f"{script}\n{process.stderr}"


@pytest.mark.parametrize("name", PAGE_GENERATORS)
def test_generated_page_is_current(name):
    assert (DOCS / name).read_text("utf-8") == PAGE_GENERATORS[name](), "run make docs"


@each_page
def test_examples_run(page):
    """Blocks run in page order, in one directory; Python blocks share one namespace."""
    shutil.copytree(SAMPLES, "sample_data")
    namespace = {"__name__": "__main__"}
    for language, code in CODE_BLOCK.findall(page.read_text("utf-8")):
        assert language not in ("", "bash", "shell", "py", "pycon"), "tag it sh, python or text"
        if language == "python":
            exec(compile(code, page.name, "exec"), namespace)
        elif language == "sh" and (shutil.which("jq") or not re.search(r"\bjq\b", code)):
            run_script(code)


@pytest.mark.parametrize("command", ["", *COMMAND_NAMES])
def test_help_starts_with_examples_that_run(command):
    shutil.copytree(SAMPLES, ".", dirs_exist_ok=True)
    _usage, examples, *_ = run_successfully(*command.split(), "--help").split("\n\n")
    heading, _, script = examples.partition("\n")
    assert heading.strip() == "Examples:"
    assert f"regress {command}" in script
    run_script(script)


def test_readme_summary_is_current():
    pattern = r"^```console\n\$ regress ([^\n]*)\n(.*?)^```"
    command, expected = re.search(pattern, PAGES[0].read_text("utf-8"), re.M | re.S).groups()
    shutil.copytree(SAMPLES, "sample_data")
    actual = run_successfully(*shlex.split(command))
    date = re.compile(r"\d{4}-\d\d-\d\d")
    assert date.sub("", actual) == date.sub("", expected)


def test_demo_runs_every_command():
    commands = re.findall(r"\$\(REGRESS\) (\w+)", (ROOT / "Makefile").read_text("utf-8"))
    assert set(commands) == set(COMMAND_NAMES)


@each_page
def test_link_targets_exist(page):
    targets = re.findall(r"\]\((?!https?:)([\w./-]+\.\w+)(?:#[\w-]+)?\)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def measure_tracking(method, *options):
    """Returns the mean absolute error, and the days until it is below 0.05 after each change."""
    data = SAMPLES / "fund.csv"
    windows = fit_csv(method, "fund ~ stocks + bonds", data, "--time", "date", *options)
    truth = read_sample("fund").set_index("date").true_stocks[windows.date].to_numpy()
    errors = np.abs(windows.stocks.to_numpy() - truth)
    changes = np.flatnonzero(np.diff(truth)) + 1
    return errors.mean(), np.array([np.flatnonzero(errors[index:] < 0.05)[0] for index in changes])


def test_tracking_errors_match_the_recipe():
    equal_error, equal_days = measure_tracking("ols", "--window", 60)
    decay_error, decay_days = measure_tracking("wls", "--window", 60, "--halflife", 10)
    assert len(decay_days) == 5
    assert (decay_days < equal_days).all()
    assert decay_error < 0.6 * equal_error
    assert measure_tracking("ols", "--window", 29)[0] == pytest.approx(decay_error, rel=0.1)
    page = (DOCS / "recipes.md").read_text("utf-8")
    assert f"| {equal_error:.3f} | {equal_days.mean():.0f} |" in page
    assert f"| {decay_error:.3f} | {decay_days.mean():.0f} |" in page
