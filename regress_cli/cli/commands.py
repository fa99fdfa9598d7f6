"""The click commands, built from the declarations of options and estimators."""

from typing import Any

import click

from regress_cli import __version__
from regress_cli.cli import runtime
from regress_cli.cli.completion import complete_arguments, complete_columns, make_choice_completer
from regress_cli.declarations import Option, convert_path, format_flag
from regress_cli.errors import UsageError, format_suggestion
from regress_cli.models.registry import ESTIMATORS
from regress_cli.options import COMMAND_NAMES, explain_unknown_option, get_options
lazy from regress_cli.cli.execution import execute_command
lazy from regress_cli.cli.help_sections import group_commands, write_options

_COMPARE_HELP = """Models side by side. Each formula is fitted by each method, on the rows complete
in all of them; or results saved as JSON are read. Nested neighbours get a Wald test. A method's
options apply to that method only."""
_COMPARE_EXAMPLES = """
  regress compare 'wage ~ educ' 'wage ~ educ + exper' wages.csv --stars
  regress compare 'foodexp ~ income' engel.csv --methods ols,gls -f latex
  regress ols 'invest ~ value' grunfeld.csv -o first.json
  regress ols 'invest ~ value | firm' grunfeld.csv -o second.json
  regress compare first.json second.json
"""
_PREDICT_HELP = """Predictions from a saved result. Writes the new rows, as CSV by default, with
fitted, conf_low, conf_high, pred_low and pred_high."""
_PREDICT_EXAMPLES = """
  regress ols 'foodexp ~ income' engel.csv -o model.json
  regress predict model.json engel.csv --alpha 0.1
"""
_DESCRIBE_HELP = """Columns and summary statistics. Each column gets its type, label, counts, mean,
standard deviation and quartiles. An unreadable one is reported with its first invalid cell."""
_DESCRIBE_EXAMPLES = """
  regress describe wages.csv
  regress describe wages.csv --columns 'wage,e*' --by year -f latex
  regress describe fund.csv --time date
"""
_HELP_TEXTS = {
    "compare": (_COMPARE_HELP, _COMPARE_EXAMPLES),
    "predict": (_PREDICT_HELP, _PREDICT_EXAMPLES),
    "describe": (_DESCRIBE_HELP, _DESCRIBE_EXAMPLES),
}
_USAGES = {"predict": "MODEL.json [FILE]...", "describe": "[FILE]..."}


def _build_click_option(option: Option) -> click.Option:
    """Values stay text here: `build_request` converts them, for Python callers too."""
    flags = [*filter(None, [option.short_flag]), format_flag(option.name)]
    if not option.metavar:
        return click.Option(flags, is_flag=True, help=option.help)
    completer = make_choice_completer(option.choices) if option.choices else None
    return click.Option(
        flags,
        type=click.Path(readable=False) if option.convert is convert_path else str,
        metavar=option.metavar,
        help=option.help,
        multiple=option.is_repeatable,
        shell_complete=complete_columns if option.binding else completer,
    )


def _get_help_texts(name: str) -> tuple[str, str]:
    """Returns the description and the examples of one of COMMAND_NAMES."""
    if estimator := ESTIMATORS.get(name):
        return estimator.__doc__ or "", estimator.examples
    return _HELP_TEXTS[name]


def _get_summary(name: str) -> str:
    return _get_help_texts(name)[0].partition(".")[0] + "."


def _show_full_help(ctx: click.Context, parameter: click.Parameter, is_given: bool) -> None:
    if is_given and not ctx.resilient_parsing:
        click.echo(get_full_help(ctx))
        ctx.exit()


def get_full_help(ctx: click.Context) -> str:
    """Returns what `--help-all` prints for the command of `ctx`."""
    assert isinstance(ctx.command, _Command)
    formatter = ctx.make_formatter()
    ctx.command.format_help(ctx, formatter, describe_all=True)
    return formatter.getvalue().rstrip("\n")


class _Command(click.Command):
    def __init__(self, name: str) -> None:
        usage = _USAGES.get(name, "FORMULA... [FILE]...")
        arguments = click.Argument(
            ["arguments"], nargs=-1, metavar=usage, shell_complete=complete_arguments
        )
        options = map(_build_click_option, get_options(name).values())
        help_all = click.Option(
            ["--help-all"],
            is_flag=True,
            is_eager=True,
            expose_value=False,
            callback=_show_full_help,
            help="Describe every option.",
        )
        description, self._examples = _get_help_texts(name)
        super().__init__(
            name,
            params=[arguments, *options, help_all],
            help=description,
            short_help=_get_summary(name),
        )
        self._name = name

    def format_help(
        self, ctx: click.Context, formatter: click.HelpFormatter, describe_all: bool = False
    ) -> None:
        self.format_usage(ctx, formatter)
        formatter.write(f"\nExamples:{self._examples}")
        self.format_help_text(ctx, formatter)
        write_options(self._name, formatter, describe_all=describe_all)

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        try:
            return super().parse_args(ctx, args)
        except click.NoSuchOption as error:
            raise UsageError(explain_unknown_option(self._name, error.option_name)) from None

    def invoke(self, ctx: click.Context) -> Any:
        runtime.import_engine(ctx.params)
        return execute_command(self._name, ctx.params.pop("arguments"), ctx.params)


def _is_command_flag(argument: str) -> bool:
    flag = argument.partition("=")[0]
    return flag.startswith("-") and any(
        flag in (option.short_flag, format_flag(option.name))
        for name in COMMAND_NAMES
        for option in get_options(name).values()
    )


class _Group(click.Group):
    """Builds a command on demand: building all of them would add 7 ms to every run."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMAND_NAMES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return _Command(cmd_name) if cmd_name in COMMAND_NAMES else None

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        name_width = max(map(len, COMMAND_NAMES))
        for title, names in group_commands().items():
            with formatter.section(title):
                formatter.write_dl([(n.ljust(name_width), _get_summary(n)) for n in names])
        click.Command.format_options(self, ctx, formatter)

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if args[:1] == ["help"]:
            args = [*args[1:2], "--help"]
        if args and _is_command_flag(args[0]) and not ctx.resilient_parsing:
            raise UsageError(f"the command comes first, as in regress ols 'y ~ x' {args[0]} ...")
        return super().parse_args(ctx, args)

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if (name := args[0]) not in COMMAND_NAMES and not ctx.resilient_parsing:
            hint = (
                format_suggestion(name, COMMAND_NAMES)
                or f"; choose from {', '.join(COMMAND_NAMES)}"
            )
            if "~" in name:
                hint = f"; the command comes first, as in regress ols '{name}' data.csv"
            raise UsageError(f"no command '{name}'{hint}")
        return super().resolve_command(ctx, args)


regress = click.version_option(__version__, message="regress %(version)s")(
    _Group(
        "regress",
        context_settings={"help_option_names": ["-h", "--help"], "terminal_width": 80},
        help="""\b
Examples:
  regress ols 'wage ~ educ + exper' wages.csv --cov hc1
  regress compare 'wage ~ educ' 'wage ~ educ + exper' wages.csv -f latex
  cat wages.csv | regress ols 'wage ~ educ | year' --cluster firm -f json

Econometrics from the command line: a table of data and a formula in, a regression out.
Each command has its own --help.
""",
        epilog="""\b
To complete commands, options and column names with Tab, add to ~/.bashrc:
  eval "$(_REGRESS_COMPLETE=bash_source regress)"
""",
    )
)
