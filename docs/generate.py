"""Writes the command reference from --help, and the JSON Schema from the result records."""

import json
from pathlib import Path

import click
import msgspec

from regress_cli.cli.commands import get_full_help, regress
from regress_cli.schema import SCHEMA_VERSION, ComparisonRecord, FailureRecord, ResultRecord

DOCS = Path(__file__).resolve().parent


def format_section(title: str, text: str) -> str:
    return f"## {title}\n\n```text\n{text}\n```\n"


def generate_commands() -> str:
    root = click.Context(regress, info_name="regress", **regress.context_settings)
    contexts = {}
    for name in regress.list_commands(root):
        command = regress.get_command(root, name)
        assert command is not None
        contexts[name] = click.Context(command, root, name)
    introduction = (
        "# Commands\n\n"
        "What `--help` prints; `make docs` writes this page. The examples run in `sample_data/`.\n"
        "`--help-all` describes every option of a command. The commands share most of them, so\n"
        "only [that of `ols`](#regress-ols---help-all) is shown.\n"
    )
    sections = [format_section(c.command_path, c.get_help()) for c in (root, *contexts.values())]
    full_help = format_section("regress ols --help-all", get_full_help(contexts["ols"]))
    return "\n".join([introduction, *sections, full_help])


def generate_schema() -> str:
    records, definitions = msgspec.json.schema_components(
        [ResultRecord, ComparisonRecord, FailureRecord]
    )
    document = {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": f"A line of regress's JSON output, schema {SCHEMA_VERSION}",
        "anyOf": records,
        "$defs": definitions,
    }
    return json.dumps(document, indent=2) + "\n"


PAGES = {"commands.md": generate_commands, "result.schema.json": generate_schema}

if __name__ == "__main__":
    for name, generate_page in PAGES.items():
        (DOCS / name).write_text(generate_page(), encoding="utf-8")
