"""The layout of --help and --help-all."""

import re

import click
import pytest
from support import SAMPLES, run_failing, run_successfully

from regress_cli.declarations import format_flag
from regress_cli.options import COMMAND_NAMES, get_options


def find_described_flags(text):
    return set(re.findall(r"^  (?:-\w, )?(--[\w-]+)", text, re.M))


def test_commands_are_grouped():
    groups = {
        paragraph.partition(":")[0]: re.findall(r"^  (\w+)", paragraph, re.M)
        for paragraph in run_successfully("--help").split("\n\n")
    }
    assert groups["Linear models"] == ["ols", "wls", "gls", "sur", "iv", "fmb"]
    assert groups["Binary and count models"] == ["logit", "probit", "poisson"]
    assert groups["Data and results"] == ["compare", "predict", "describe"]


@pytest.mark.parametrize("command", COMMAND_NAMES)
def test_help_is_short_and_lists_what_help_all_describes(command):
    text = run_successfully(command, "--help")
    main_options, other_options = text.split("Main options:")[1].split("--help-all:")
    listed_flags = find_described_flags(main_options) | set(re.findall(r"--\S+", other_options))
    assert listed_flags == find_described_flags(run_successfully(command, "--help-all"))
    assert "--output" in find_described_flags(main_options)
    assert len(text.splitlines()) <= 70
    assert max(map(len, (main_options + other_options).splitlines())) <= 80


@pytest.mark.parametrize("command", ["ols", "compare", "predict", "describe"])
def test_help_all_describes_every_option(command):
    expected = set(map(format_flag, get_options(command)))
    assert find_described_flags(run_successfully(command, "--help-all")) == expected


def test_help_omits_an_option_that_the_estimator_refuses():
    assert "--diagnostics" not in run_successfully("logit", "--help-all")
    arguments = ("logit", "near_college ~ educ", SAMPLES / "wages.csv", "--diagnostics")
    assert "does not support --diagnostics" in run_failing(2, *arguments)


def test_only_the_invoked_command_is_built(monkeypatch):
    built_names = []
    initialize = click.Command.__init__

    def record_name(self, name, **keywords):
        built_names.append(name)
        initialize(self, name, **keywords)

    monkeypatch.setattr(click.Command, "__init__", record_name)
    run_successfully("iv", "--help")
    assert built_names == ["iv"]
