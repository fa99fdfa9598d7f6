"""Which commands and options `--help` shows, under which headings."""

import textwrap
from collections.abc import Iterable

import click

from regress_cli.declarations import Feature, Option, format_flag
from regress_cli.models.registry import ESTIMATORS
from regress_cli.options import COMMAND_NAMES, Sections, get_sections

_MAIN_TITLE = "Main options"
# A command's own options, which precede the shared main options.
_OWN_TITLES = ("Model", "Comparison", "Forecast")
_MAIN_FIT_OPTIONS = (
    *("cov", "cluster", "test", "diagnostics", "where", "by", "time", "panel", "window"),
    *("format", "output", "show", "plot"),
)
_MAIN_OPTIONS = {
    "compare": ("cov", "cluster", "where", "label", "title", "format", "output", "plot"),
    "predict": ("alpha", "format", "output", "plot"),
    "describe": ("columns", "where", "by", "time", "weights", "format", "output"),
}
_REQUIRED_FEATURES = {
    "bootstrap": Feature.BOOTSTRAP,
    "seed": Feature.BOOTSTRAP,
    "diagnostics": Feature.DIAGNOSTICS,
    "save_effects": Feature.EFFECTS,
    "dask": Feature.DASK,
}


def group_commands() -> dict[str, list[str]]:
    """Returns COMMAND_NAMES by the heading under which `regress --help` lists them."""
    return {
        "Linear models": [name for name, each in ESTIMATORS.items() if not each.is_nonlinear],
        "Binary and count models": [name for name, each in ESTIMATORS.items() if each.is_nonlinear],
        "Data and results": [name for name in COMMAND_NAMES if name not in ESTIMATORS],
    }


def _is_supported(command: str, option: Option) -> bool:
    feature = _REQUIRED_FEATURES.get(option.name)
    return feature is None or command not in ESTIMATORS or feature in ESTIMATORS[command].supports


def _arrange_sections(command: str) -> Sections:
    """Moves the main options to the first section, and omits those that `command` refuses."""
    sections = get_sections(command)
    remaining = {o.name: o for each in sections.values() for o in each if _is_supported(command, o)}

    def pop_options(names: Iterable[str]) -> tuple[Option, ...]:
        return tuple(remaining.pop(name) for name in names if name in remaining)

    own_names = [option.name for title in _OWN_TITLES for option in sections.get(title, ())]
    main_names = [*own_names, *_MAIN_OPTIONS.get(command, _MAIN_FIT_OPTIONS)]
    arranged = {_MAIN_TITLE: pop_options(main_names)}
    for title, section in sections.items():
        if options := pop_options(option.name for option in section):
            arranged[title] = options
    return arranged


def _format_usage(option: Option) -> str:
    flags = ", ".join(filter(None, [option.short_flag, format_flag(option.name)]))
    return f"{flags} {option.metavar}".rstrip()


def write_options(command: str, formatter: click.HelpFormatter, *, describe_all: bool) -> None:
    """Describes the main options, and lists the others by flag unless `describe_all`."""
    sections = _arrange_sections(command)
    for title in list(sections) if describe_all else [_MAIN_TITLE]:
        with formatter.section(title):
            rows = [(_format_usage(option), option.help) for option in sections.pop(title)]
            formatter.write_dl(rows, col_max=22)
    if not sections:
        return
    formatter.write(f"\nMore options, described by regress {command} --help-all:\n")
    title_width = max(map(len, sections))
    for title, section in sections.items():
        # click's own wrapping would break a flag at its hyphens.
        paragraph = textwrap.fill(
            " ".join(format_flag(option.name) for option in section),
            formatter.width,
            initial_indent=f"  {title:{title_width}}  ",
            subsequent_indent=" " * (title_width + 4),
            break_on_hyphens=False,
        )
        formatter.write(f"{paragraph}\n")
