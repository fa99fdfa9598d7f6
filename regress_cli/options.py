"""The options that commands share, and the sections of each command's help."""

import codecs
import re
from collections.abc import Iterable

from regress_cli.covariance.registry import COVARIANCES
from regress_cli.declarations import (
    Feature,
    Option,
    convert_list,
    convert_path,
    format_flag,
    make_integer_converter,
    make_number_converter,
)
from regress_cli.errors import format_suggestion
from regress_cli.models.registry import ESTIMATORS
from regress_cli.models.wls import DECAY_OPTIONS, WEIGHT_OPTIONS

type Sections = dict[str, tuple[Option, ...]]

_FLAG_REPLACEMENTS = {
    "--robust": "--cov hc1",
    "--vce": "--cov",
    "--vcov": "--cov",
    "--absorb": "a formula such as 'y ~ x | firm'",
    "--if": "--where",
    "--sep": "--delimiter",
}
_PERIODS = ("week", "month", "quarter", "year")
_CHARACTER_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}


def _convert_size(value: object) -> int:
    match = re.fullmatch(r"(\d{1,15}(?:\.\d*)?) ?([KMGT]?)(?:I?B)?", str(value).upper())
    if match is None:
        raise ValueError("a size such as 500M or 4G")
    return int(float(match[1]) * 1024 ** " KMGT".index(match[2] or " "))


def _convert_window(value: object) -> int | str:
    match = re.fullmatch(r"0*([1-9]\d{0,11})|0*([1-9]\d{0,4}[dwmy])", str(value).strip().lower())
    if match is None:
        raise ValueError("a whole number from 1, or a span such as 90d, 13w, 36m or 3y")
    return match[2] or int(match[1])


def _convert_delimiter(value: object) -> str:
    character = _CHARACTER_NAMES.get(str(value).lower(), str(value))
    if not re.fullmatch(r"[\x00-\x7f]", character) or character.isalnum() or character in '"\r\n':
        raise ValueError("one punctuation character, tab or space")
    return character


def _convert_thousands(value: object) -> str:
    character = _CHARACTER_NAMES.get(str(value).lower(), str(value))
    if len(character) != 1 or character.isalnum() or character in "+-":
        raise ValueError("one punctuation character or space")
    return character


def _convert_encoding(value: object) -> str:
    name = str(value)
    try:
        "".encode(name)
        codecs.getincrementaldecoder(name)("replace").decode(b"")
    except LookupError, UnicodeError:
        raise ValueError("a known encoding, such as cp1252, latin-1 or utf-16") from None
    return name


def _convert_methods(value: object) -> tuple[str, ...]:
    methods = tuple(dict.fromkeys(part.strip() for part in convert_list(value).lower().split(",")))
    if not ESTIMATORS.keys() >= set(methods):
        raise ValueError(f"a list of {', '.join(ESTIMATORS)}")
    return methods


def _deduplicate(options: Iterable[Option]) -> tuple[Option, ...]:
    return tuple(dict.fromkeys(options))


# fmt: off
WINDOW_OPTIONS = (
    Option("window", "N", "Fit the last N usable rows, or a span such as 90d, 13w, 36m or 3y, at "
           "each row.", _convert_window),
    Option("expanding", "", "Fit all rows so far, at each row."),
    Option("min_rows", "N", "Fewest rows in a window (default: the window's length, or one more "
           "than the terms).", make_integer_converter(1)),
    Option("last", "", "Keep only each group's newest window."),
    Option("step", "PERIOD", "Keep the last window of each week, month, quarter or year.",
           choices=_PERIODS),
    Option("forecast", "", "Predict each row from an earlier window; --show fit evaluates that."),
)
METHODS = Option("methods", "LIST", "Commands to fit each formula by, as ols,gls (default: ols, "
                 "wls with --weights, or iv for a formula with instruments).",
                 _convert_methods, tuple(ESTIMATORS))
MODEL_OPTIONS = (
    Option("model", "TEXT", "A column with its own command, options and rows, as \"IV: iv 'y ~ "
           "[x ~ z]' --cov hc1\"; repeatable. Options outside it are its defaults.",
           is_repeatable=True),
    Option("models", "FILE", "Read such columns from a file, one a line; # starts a comment.",
           convert_path, is_repeatable=True),
)
LABEL_OPTIONS = (
    Option("label", "TEXT", "A variable's name in tables and plots, as 'educ=Schooling'; "
           "repeatable.", is_repeatable=True),
    Option("labels", "FILE", "Read such labels from a file, one a line.", convert_path),
    Option("title", "TEXT", "The title of the table."),
    Option("no_notes", "", "Leave out the notes below the table."),
)
COMPARISON_OPTIONS = (
    Option("stars", "", "Mark p < 0.1, 0.05 and 0.01."),
    Option("keep", "TERMS", "Show only these terms; * matches any text.", is_repeatable=True),
    Option("drop", "TERMS", "Hide these terms.", is_repeatable=True),
    Option("stats", "LIST", "The rows below the estimates, as nobs,r2,response_mean,first_stage_f.",
           convert_list),
    Option("add_row", "TEXT", "A row of your own, as 'Controls=No,Yes'; repeatable.",
           is_repeatable=True),
)
ALPHA = Option("alpha", "A", "Intervals cover 1 - A (default: 0.05).",
               make_number_converter(1e-15, 0.999, "a number between 0 and 1, such as 0.05"))
COVARIANCE_OPTIONS = _deduplicate(o for each in COVARIANCES.values() for o in each.options)
INFERENCE_OPTIONS = (
    Option("cov", "TYPE", ", ".join(f"{name} ({each.help})" if each.help else name
                                    for name, each in COVARIANCES.items()) + ".",
           choices=tuple(COVARIANCES)),
    *COVARIANCE_OPTIONS,
    Option("test", "TEXT", "A Wald test, as 'x1 = x2, x3 = 0'; repeatable.", is_repeatable=True),
    Option("estimate", "TEXT", "A function of the coefficients, as 'peak = -b[x] / (2 * b[x^2])'; "
           "repeatable.", is_repeatable=True),
    Option("margins", "A[,B]", "Average slopes of the prediction; differences for a category.",
           convert_list),
    Option("at", "TEXT", "For --margins: hold variables at values, as 'z=1'.", is_repeatable=True),
    Option("restrict", "TEXT", "Impose linear constraints, written as for --test; repeatable.",
           is_repeatable=True),
    ALPHA,
    Option("bootstrap", "N", "Add wild bootstrap p-values and intervals from N draws, as 9999.",
           make_integer_converter(19, 10**6)),
    Option("seed", "N", "For --bootstrap (default: 0).", make_integer_converter(0)),
    Option("diagnostics", "", "Add Breusch-Pagan, White, Breusch-Godfrey, RESET and VIF; with "
           "--time also Ljung-Box, ARCH, sup-F and Engle-Granger."),
)
SAMPLE_OPTIONS = (
    Option("formulas", "FILE", "Read formulas from a file, one a line; # starts a comment.",
           convert_path, is_repeatable=True),
    Option("where", "EXPR", "Keep the rows where this holds, as 'year >= 2010'.",
           binding="expression", is_repeatable=True),
    Option("by", "A[,B]", "Fit once per group.", binding="columns", is_repeatable=True),
    Option("time", "COL", "The order of the rows; or year,quarter or year,month.", convert_list,
           binding="columns"),
    Option("panel", "COL", "The unit that each row belongs to.", binding="columns"),
)
DESCRIBE_OPTIONS = (
    Option("columns", "A[,B]", "Only these columns; * matches any text.", binding="columns",
           is_repeatable=True),
    SAMPLE_OPTIONS[1],
    SAMPLE_OPTIONS[2]._replace(help="Describe each group."),
    SAMPLE_OPTIONS[3]._replace(help="The order of the rows; or year,quarter or year,month. Adds a "
                               "unit-root test."),
    SAMPLE_OPTIONS[4],
    WEIGHT_OPTIONS[0],
    WEIGHT_OPTIONS[1]._replace(help="frequency (counts of identical rows); or precision (default) "
                               "or sampling, whose scale does not matter."),
)
JOIN_OPTIONS = (
    Option("on", "A[,B]", "The keys of --join, or LEFT=RIGHT (default: --time and --panel).",
           convert_list),
    Option("aggregate", "RULE", "For --frequency: last, first, mean or sum, with exceptions as in "
           "last,Volume=sum.", convert_list),
)
PREPARATION_OPTIONS = (
    Option("define", "TEXT", "A new column, as 'rate = invest / capital'; repeatable.",
           is_repeatable=True),
    Option("join", "FILE", "Add this file's columns; repeatable. It may have options of its own, "
           "as in 'f.zip --table 1 --as ff'.", lambda value: value, is_repeatable=True),
    JOIN_OPTIONS[0],
    Option("frequency", "PERIOD", "Collapse each finer file to a week, month, quarter or year.",
           choices=_PERIODS),
    JOIN_OPTIONS[1],
    Option("source_column", "NAME", "A new column that holds each input file's name."),
)
FORMAT_OPTIONS = (
    Option("format", "FORMAT", "table, json, csv, markdown, latex, html, docx, xlsx or parquet.",
           choices=("table", "json", "csv", "markdown", "latex", "html", "docx", "xlsx", "parquet"),
           short_flag="-f"),
    Option("output", "FILE", "Write to a file, in its extension's format.", convert_path,
           short_flag="-o"),
    Option("digits", "N", "Decimals of estimates; in tables of rows, significant digits. Not for "
           "JSON or CSV.", make_integer_converter(0, 17)),
)
PLOT = Option("plot", "FILE", "Also draw a figure: .png, .svg or .pdf.", convert_path)
HORIZON = Option("horizon", "N", "Append N periods to each series, and forecast them.",
                 make_integer_converter(1, 10_000))
OUTPUT_OPTIONS = (
    *FORMAT_OPTIONS,
    Option("show", "TABLE", "One table, as CSV by default: coefficients, fit, covariance, rows, "
           "margins, effects, first-stage (iv) or periods (fmb).",
           choices=("coefficients", "fit", "covariance", "rows", "margins", "effects",
                    "first-stage", "periods")),
    Option("save_effects", "", "Store the absorbed effects in JSON, for predict."),
    PLOT,
    *LABEL_OPTIONS,
)
INPUT_OPTIONS = (
    Option("delimiter", "CHAR", "If not found from the header.", _convert_delimiter),
    Option("decimal", "CHAR", "The decimal mark, where values are ambiguous.", choices=(".", ",")),
    Option("thousands", "CHAR", "The thousands separator.", _convert_thousands),
    Option("na", "TOKEN", "Also missing; repeatable. --na '' keeps NA as a label.",
           is_repeatable=True),
    Option("zero", "TOKEN", "Read as zero, as in --zero -; repeatable.", is_repeatable=True),
    Option("encoding", "NAME", "If not UTF-8.", _convert_encoding),
    Option("date_format", "FORMAT", "Such as %d/%m/%Y, or excel for serial dates."),
    Option("skip", "N", "Ignore the first N lines.", make_integer_converter(0)),
    Option("no_header", "", "The first line is data; columns are column_1, column_2, ..."),
    Option("member", "NAME", "Which file of a zip archive."),
    Option("table", "N", "Which table, in a file that has several.", make_integer_converter(1)),
    Option("sheet", "NAME", "Which sheet of a workbook, by name or number."),
    Option("file_order", "", "Without --time: the rows are in order, whatever their dates."),
    Option("pad_rows", "", "Pad short rows on the right with missing values."),
    Option("keep_totals", "", "Use rows of totals and subtotals as data."),
    Option("similar_labels", "ACTION", "merge or keep labels that differ only in case, width or "
           "a final period.", choices=("merge", "keep")),
)
RUNTIME_OPTIONS = (
    Option("memory", "SIZE", "Data beyond this goes to a temporary file (default: 2G).",
           _convert_size),
    Option("threads", "N", "Default: one per core.", make_integer_converter(1, 1024)),
    Option("strict", "", "Treat warnings as failure."),
    Option("quiet", "", "No warnings or progress bar.", short_flag="-q"),
)
DASK = Option("dask", "ADDRESS", "Run on this dask.distributed scheduler.")
# fmt: on

COMMAND_NAMES = (*ESTIMATORS, "compare", "predict", "describe")


def get_sections(command: str) -> Sections:
    """The options of one of COMMAND_NAMES, by the heading under which its help lists them."""
    if command == "predict":
        return {
            "Forecast": (HORIZON,),
            "Output": (ALPHA, *FORMAT_OPTIONS, PLOT),
            "Preparing data": PREPARATION_OPTIONS[1:],  # definitions are saved with the model
            "Input": INPUT_OPTIONS,
            "Running": RUNTIME_OPTIONS,
        }
    if command == "describe":
        return {
            "Sample": DESCRIBE_OPTIONS,
            "Preparing data": PREPARATION_OPTIONS,
            "Output": (*FORMAT_OPTIONS, *LABEL_OPTIONS),
            "Input": INPUT_OPTIONS,
            "Running": RUNTIME_OPTIONS,
        }
    sections: Sections
    if command == "compare":
        sections = {"Comparison": (METHODS, *MODEL_OPTIONS, *COMPARISON_OPTIONS)}
        for name, estimator in ESTIMATORS.items():
            listed = {option for section in sections.values() for option in section}
            sections[f"For {name}"] = tuple(o for o in estimator.options if o not in listed)
    else:
        estimator = ESTIMATORS[command]
        windows = WINDOW_OPTIONS if Feature.WINDOWS in estimator.supports else ()
        sections = {"Model": estimator.options, "Windows": windows}
    return {title: section for title, section in sections.items() if section} | {
        "Inference": INFERENCE_OPTIONS,
        "Sample": SAMPLE_OPTIONS,
        "Preparing data": PREPARATION_OPTIONS,
        "Output": OUTPUT_OPTIONS,
        "Input": INPUT_OPTIONS,
        "Running": (*RUNTIME_OPTIONS, DASK),
    }


def get_options(command: str) -> dict[str, Option]:
    return {option.name: option for each in get_sections(command).values() for option in each}


def explain_unknown_option(command: str, flag: str) -> str:
    flags = {name: list(map(format_flag, get_options(name))) for name in COMMAND_NAMES}
    if command == "iv" and flag in (format_flag(option.name) for option in DECAY_OPTIONS):
        return f"{flag} does not go with instruments; give each row's weight with --weights"
    if commands := [name for name in flags if flag in flags[name]]:
        return f"{flag} does not apply to {command}; it is for {', '.join(commands)}"
    if flag in _FLAG_REPLACEMENTS:
        return f"no option {flag}; use {_FLAG_REPLACEMENTS[flag]}"
    suggestion = format_suggestion(flag, flags[command]) or f"; see regress {command} --help"
    return f"no option {flag}{suggestion}"
