"""Number formats of reports. None is formatted as a dash."""

import math
from collections.abc import Sequence

from regress_cli.output.document import FormattedNumber

MISSING_VALUE = FormattedNumber("-")
_MIN_SCIENTIFIC = 1e10  # the smallest magnitude that gets an exponent
_MAX_COLUMN_DECIMALS = 6
_MAX_COLUMN_DIGITS = 10
_STAR_LEVELS = (0.1, 0.05, 0.01)
STARS_NOTE = "* p < 0.1, ** p < 0.05, *** p < 0.01."


def format_fixed(value: object, decimals: int = 3) -> FormattedNumber:
    """For unit-free statistics, where a small value may round to 0.000."""
    if not isinstance(value, int | float):
        return MISSING_VALUE
    if abs(value) >= _MIN_SCIENTIFIC:
        return FormattedNumber(f"{value:.{max(decimals, 3)}e}", value)
    return FormattedNumber(f"{value:z.{decimals}f}", value)


def format_scaled(value: object, decimals: int = 4) -> FormattedNumber:
    """For values in the data's units: a small one gets more than `decimals`, a large one fewer."""
    if not isinstance(value, int | float) or value == 0:
        return format_fixed(value, decimals)
    if 1e6 <= abs(value) < _MIN_SCIENTIFIC:
        return format_fixed(value, max(decimals - 4, 0))
    digits = min(max(decimals - 1, 1), 3)
    required_decimals = digits - 1 - math.floor(math.log10(abs(value)))
    if required_decimals > max(decimals, 6):
        return FormattedNumber(f"{value:.{max(decimals - 1, 1)}e}", value)
    return format_fixed(value, max(decimals, required_decimals))


def _count_required_decimals(value: float) -> int:
    """The decimals that show two significant digits of a nonzero `value`."""
    return 1 - math.floor(math.log10(abs(value)))


def format_column(
    values: Sequence[object], errors: Sequence[object], digits: int | None, min_decimals: int = 3
) -> list[FormattedNumber]:
    """Formats `values` with the same decimals: `digits`, or enough for their standard `errors`.

    A value that is too small or too large for those decimals gets an exponent.
    """
    scales = [
        next((abs(x) for x in pair if isinstance(x, int | float) and 0 < abs(x) < math.inf), 0)
        for pair in zip(errors, values, strict=True)
    ]
    decimals = digits
    if decimals is None:
        required = [_count_required_decimals(scale) for scale in scales if scale]
        has_millions = any(isinstance(x, int | float) and abs(x) >= 1e6 for x in values)
        feasible = [count for count in required if count <= _MAX_COLUMN_DECIMALS]
        decimals = max([0 if has_millions and feasible else min_decimals, *feasible])

    def format_cell(value: object, scale: float) -> FormattedNumber:
        if not isinstance(value, int | float) or value == 0:
            return format_fixed(value, decimals)
        magnitude = max(abs(value), scale)
        if digits is not None:
            return (format_fixed if round(magnitude, digits) else format_scaled)(value, digits)
        is_too_large = abs(value) >= 10 ** (_MAX_COLUMN_DIGITS - decimals)
        if is_too_large or magnitude < 10 ** (1 - decimals):
            return FormattedNumber(f"{value:.{min_decimals - 1}e}", value)
        return format_fixed(value, decimals)

    return list(map(format_cell, values, scales, strict=True))


def format_p_value(value: object) -> FormattedNumber:
    """Three decimals, or three significant digits below 0.001."""
    if isinstance(value, int | float) and 0 < value < 1e-3:
        return FormattedNumber(f"{value:.3g}", value)
    return format_fixed(value)


def format_integer(value: float | None) -> FormattedNumber:
    """For counts and degrees of freedom; a fractional value gets one decimal."""
    if value is None:
        return MISSING_VALUE
    return FormattedNumber(f"{value:.0f}" if value == int(value) else f"{value:.1f}", value)


def format_stars(p_value: float | None) -> str:
    """One star for each significance level above `p_value`."""
    return "" if p_value is None else "*" * sum(p_value < level for level in _STAR_LEVELS)
