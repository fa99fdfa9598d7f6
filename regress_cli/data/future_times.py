"""Continuing a time column: the times after the last one, in the column's own spelling."""

import calendar
import re
from collections.abc import Callable, Sequence
from datetime import datetime

import numpy as np

from regress_cli.arrays import Array
from regress_cli.schema import Period

type Formatter = Callable[[datetime], str]

_TOKEN = re.compile(r"\d+|[A-Za-z]+|.")
_RECENT_COUNT = 24  # how many of the latest dates decide the day of the month
_MONTH_NAMES = [name.name.title() for name in calendar.Month]
_FIELDS = (
    *("{0:%Y}", "{0:%Y%m%d}", "{0:%Y%m}", "{0:%m}", "{0.month}", "{0:%d}", "{0.day}", "{0:%y}"),
    *("{quarter}", "{quarter:02}", "{0:%Y}{quarter}", "{half}", "{serial}"),
    *("{0:%Y%m%d%H}", "{0:%Y%m%d%H%M}", "{0:%Y%m%d%H%M%S}", "{seconds}", "{seconds}000"),
    *("{0:%d%m%Y}", "{0:%m%d%Y}", "{0.day}{0:%m%Y}", "{0.month}{0:%d%Y}"),
    *("{0:%H}", "{0.hour}", "{0:%M}", "{0:%S}"),
    *("{name:.3}", "{name}", "{lower:.3}", "{lower}", "{upper:.3}", "{upper}"),
)


def continue_dates(known: Array, last: Array, period: Period, horizon: int) -> Array | None:
    """The instants (s, horizon) after `last` (s,), which are among the sorted `known`.

    None if `known` follows no calendar.
    """
    steps, length = np.arange(1, horizon + 1), int(period.length)
    if period.unit == "week":
        return np.asarray(last[:, None] + steps * np.timedelta64(7 * length, "D"))
    if period.unit == "month":
        return _continue_months(known[-_RECENT_COUNT:], last, steps * length)
    days, spacings = known.astype("datetime64[D]"), np.unique(np.diff(known))
    if period.unit == "day" and len(np.unique(days)) == len(days):
        weekmask = "1111100" if np.is_busday(days).all() else "1111111"
        later = np.busday_offset(days[-1], steps, weekmask=weekmask) + (known[-1] - days[-1])
    elif len(spacings) == 1:
        later = known[-1] + steps * spacings[0]
    else:
        return None
    # A series that ends early follows the dates of the others, and so skips their holidays.
    return np.asarray(np.append(known, later)[known.searchsorted(last)[:, None] + steps])


def _continue_months(recent: Array, last: Array, steps: Array) -> Array:
    """By the rule for the day of the month that most of `recent` follow."""
    days, months = recent.astype("datetime64[D]"), recent.astype("datetime64[M]")
    offsets, one_month = days - months, np.timedelta64(1, "M")
    usual_offset = np.sort(offsets)[len(offsets) // 2]

    def compute_ends(months: Array) -> Array:
        return np.asarray(months + one_month - np.timedelta64(1, "D"))

    rules: list[Callable[[Array], Array]] = [
        compute_ends,
        lambda months: np.minimum(months + usual_offset, compute_ends(months)),
        lambda months: np.busday_offset(compute_ends(months), 0, "backward"),
        lambda months: np.busday_offset(months.astype("datetime64[D]"), 0, "forward"),
    ]
    rule = max(rules, key=lambda rule: np.count_nonzero(rule(months) == days))
    later = last.astype("datetime64[M]")[:, None] + steps * one_month
    return np.asarray(rule(later) + (recent[-1] - days[-1]))


def _format_date(template: str, instant: datetime) -> str:
    name, serial = (
        _MONTH_NAMES[instant.month - 1],
        (instant.date() - datetime(1899, 12, 30).date()).days,
    )
    quarter, half = (instant.month + 2) // 3, (instant.month + 5) // 6
    names = {"name": name, "lower": name.lower(), "upper": name.upper()}
    seconds = int((instant - datetime(1970, 1, 1)).total_seconds())
    return template.format(
        instant, quarter=quarter, half=half, serial=serial, seconds=seconds, **names
    )


def infer_date_formatter(labels: Sequence[str], instants: Sequence[datetime]) -> Formatter | None:
    """A function that spells each of `instants` as its label; None if there is none."""
    tokens, template = [_TOKEN.findall(label) for label in labels], ""
    if len(set(map(len, tokens))) != 1:
        return None
    for cells in zip(*tokens, strict=True):
        literal = cells[0].replace("{", "{{").replace("}", "}}")
        # Without evidence of padding, a field is padded only if no earlier one lacks it.
        is_unpadded = "{0.month}" in template or "{0.day}" in template
        fields = sorted(_FIELDS, key=lambda field: is_unpadded and field in ("{0:%m}", "{0:%d}"))
        matches = (
            field
            for field in (*fields, literal)
            if all(_format_date(field, t) == cell for t, cell in zip(instants, cells, strict=True))
        )
        unused = (field for field in matches if field == literal or field not in template)
        if (field := next(unused, None)) is None:
            return None
        template += field
    return lambda instant: _format_date(template, instant)


def format_like(example: str, number: int) -> str:
    """The year, quarter or month `number`, spelled as `example` is: 3, 03, Q3, Mar or March."""
    if match := re.search(r"\d+", example):
        width = len(match[0]) if match[0].startswith("0") else 1
        return f"{example[: match.start()]}{number:0{width}}{example[match.end() :]}"
    name = _MONTH_NAMES[number - 1][: 3 if len(example) == 3 else None]
    return name.upper() if example.isupper() else name.lower() if example.islower() else name
