"""Hints, refusals, help and completion."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support import REGRESS, SAMPLES, run_cli, run_failing, run_successfully, write_input

from regress_cli import __version__

WAGES = SAMPLES / "wages.csv"


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("ols --weights hours", "it is for wls"),
        ("ols --clustr firm", "'--cluster'"),
        ("ols --robust", "--cov hc1"),
        ("ols --cov hc1 --cluster firm", "choose one"),
        ("ols --cov cr3", "--cluster"),
        ("ols --lags 2", "--lags"),
        ("ols --last", "--window"),
        ("ols --window 9 --min-rows 10", "--min-rows"),
        ("ols --window 9 --show fit", "--show"),
        ("ols --window 9 --cluster firm", "hc0, hc1, hc2, hc3"),
        ("ols --digits 2 -f json", "--digits"),
        ("ols --show rows --alpha 0.1", "--alpha"),
        ("ols --diagnostics -f csv", "--show fit"),
        ("ols --alpha 5", "0.05"),
        ("ols --memory lots", "500M"),
        ("ols --plot a.jpg", ".png"),
        ("ols -o a.dta", ".csv"),
        ("ols --decimal , --thousands ,", "differ"),
        ("ols --time=", "empty"),
        ("ols --where region=='\udcff'", "UTF-8"),
        ("wls", "--weights"),
        ("wls --decay 0.9 --halflife 3", "give one"),
        ("wls --decay 0.9 --weight-type sampling", "--weights"),
        ("iv --weight-type sampling", "--weights"),
        ("iv --halflife 3", "with --weights"),
        ("ols --estimator liml", "it is for iv"),
        ("compare --estimator liml", "needs instruments"),
        ("ols --show first-stage", "fitted by iv"),
        ("gls --drop-first", "--errors ar1"),
        ("gls --errors random", "--panel"),
        ("gls --errors ar1 --bin-width 2", "binned"),
        ("sur --small --stacked", "choose one"),
        ("sur --cov hc3", "systems"),
        ("compare --halflife 3", "--halflife applies to wls"),
        ("compare --stars -f csv", "--stars"),
        ("compare --keep educ -f json", "--keep"),
        ("compare --show rows", "--show rows"),
    ],
)
def test_inapplicable_option_is_a_usage_error(options, expected):
    assert expected in run_failing(2, *options.split(), "wage ~ educ", WAGES)


def test_saved_results_take_no_fitting_options():
    assert "--cov" in run_failing(2, "compare", write_input("{}", "a.json"), "--cov", "hc1")


@pytest.mark.parametrize(
    ("arguments", "hint"),
    [
        (["osl"], "did you mean 'ols'"),
        (["y ~ x"], "command comes first"),
        (["--cov", "hc1", "ols"], "command comes first"),
        (["ols", "y", "~", "x", "+", "z"], "quotes"),
        (["ols", WAGES], "formula"),
    ],
)
def test_mistyped_argument_gets_a_suggestion(arguments, hint):
    assert hint in run_failing(2, *arguments)


def test_mistyped_path_gets_a_suggestion():
    assert "wages.csv" in run_failing(1, "ols", "y ~ x", SAMPLES / "wage.csv")


def test_version_and_help():
    assert run_successfully("--version") == f"regress {__version__}\n"
    assert run_successfully("help", "iv") == run_successfully("iv", "--help")
    assert "_REGRESS_COMPLETE" in run_successfully("--help")
    assert run_cli().status == 2


def test_help_imports_only_click():
    script = """
import sys
before = set(sys.modules)
from regress_cli.cli.main import run_command_line
run_command_line(["ols", "--help"])
loaded = {name.partition(".")[0] for name in set(sys.modules) - before}
print(*sorted(loaded - sys.stdlib_module_names), file=sys.stderr)
"""
    process = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert process.stderr.split() == ["click", "regress_cli"]


def test_output_format_follows_the_extension_and_input_is_not_overwritten():
    data = shutil.copy(WAGES, "wages.csv")
    assert run_successfully("ols", "wage ~ educ", data, "-o", "table.tex") == ""
    assert r"\toprule" in Path("table.tex").read_text()
    assert "input" in run_failing(2, "ols", "wage ~ educ", data, "-o", "./wages.csv")
    assert "directory" in run_failing(1, "ols", "wage ~ educ", data, "-o", "results/")
    assert "directory" in run_failing(1, "ols", "wage ~ educ", data, "-o", "results/a.csv")


def test_strict_turns_a_warning_into_failure_and_quiet_hides_it():
    arguments = ("ols", "wage ~ educ + I(2 * educ)", WAGES)
    assert "collinear" in run_failing(3, *arguments, "--strict")
    assert "collinear" in run_cli(*arguments).err
    assert run_cli(*arguments, "-q").err == ""


@pytest.mark.parametrize(
    ("words", "cursor", "expected"),
    [
        (["co"], 1, ["plain,compare"]),
        (["gls", "--errors", "h"], 3, ["plain,hetero"]),
        (["ols", "wages.csv", "--cluster", "year,fi"], 4, ["plain,year,firm"]),
        (["ols", "'wage ~ educ + ex'", "wages.csv"], 2, ["plain,wage ~ educ + exper"]),
        (["ols", "'wage ~ educ'", "wages.csv", "wag"], 4, ["file,wag"]),
    ],
)
def test_completion(words, cursor, expected):
    shutil.copy(WAGES, ".")
    environment = {
        "_REGRESS_COMPLETE": "bash_complete",
        "COMP_WORDS": "\n".join(["regress", *words]),
        "COMP_CWORD": str(cursor),
    }
    completions = subprocess.check_output([REGRESS], env=os.environ | environment, text=True)
    assert completions.splitlines() == expected
