"""Every function that an expression may call. All of them propagate missing values."""

from collections.abc import Callable

import numpy as np

from regress_cli.arrays import Array

type Function = Callable[..., Array]


def _make_comparison(compare: Function) -> Function:
    return lambda a, b: np.where(np.isnan(a) | np.isnan(b), np.nan, compare(a, b))


def _to_boolean(values: Array) -> Array:
    return np.where(np.isnan(values), np.nan, values != 0)


def _logical_and(a: Array, b: Array) -> Array:
    return np.where((a == 0) | (b == 0), 0.0, _to_boolean(a) * _to_boolean(b))


def _logical_not(a: Array) -> Array:
    return 1 - _to_boolean(a)


def _where(condition: Array, if_true: Array, if_false: Array) -> Array:
    return np.where(np.isnan(condition), np.nan, np.where(condition != 0, if_true, if_false))


def _power(base: Array, exponent: Array) -> Array:
    if np.ndim(exponent) == 0 and exponent != 0 and not np.isnan(exponent):
        return base ** float(exponent)
    return np.where(np.isnan(base) | np.isnan(exponent), np.nan, base**exponent)


def _round(values: Array, digits: Array | float = 0) -> Array:
    scale = np.power(10.0, digits)
    return np.asarray(np.rint(values * scale) / scale)


_NUMPY_UNARY_NAMES = (
    "log log2 log10 log1p exp exp2 expm1 sqrt cbrt square reciprocal abs absolute sign floor ceil "
    "trunc sin cos tan arcsin arccos arctan sinh cosh tanh arcsinh arccosh arctanh negative"
)
COMPARISONS: dict[str, Function] = {
    "==": np.equal,
    "!=": np.not_equal,
    "<": np.less,
    "<=": np.less_equal,
    ">": np.greater,
    ">=": np.greater_equal,
}
# Each function with its allowed argument counts.
NUMERIC: dict[str, tuple[Function, tuple[int, ...]]] = {
    **{name: (getattr(np, name), (1,)) for name in _NUMPY_UNARY_NAMES.split()},
    "ln": (np.log, (1,)),
    "asinh": (np.arcsinh, (1,)),
    "round": (_round, (1, 2)),
    "power": (_power, (2,)),
    "minimum": (np.minimum, (2,)),
    "maximum": (np.maximum, (2,)),
    "clip": (np.clip, (3,)),
    "where": (_where, (3,)),
    "+": (np.add, (2,)),
    "-": (np.subtract, (2,)),
    "*": (np.multiply, (2,)),
    "/": (np.divide, (2,)),
    "//": (np.floor_divide, (2,)),
    "%": (np.mod, (2,)),
    "**": (_power, (2,)),
}
LOGICAL: dict[str, Function] = {
    **{sign: _make_comparison(compare) for sign, compare in COMPARISONS.items()},
    "and": _logical_and,
    "or": lambda a, b: _logical_not(_logical_and(_logical_not(a), _logical_not(b))),
    "not": _logical_not,
}
SCALINGS = ("center", "standardize", "scale")
SPLINES = ("bs", "cr", "cc")
STATEFUL_TRANSFORMS = (*SCALINGS, *SPLINES)
LAGS = ("lag", "lead", "diff", "pct_change")
CALENDAR_FUNCTIONS = ("year", "quarter", "month", "weekday")
# These need all the rows, so they are computed beforehand, as columns.
GROUP_FUNCTIONS = ("mean", "sd", "min", "max", "sum", "count", "rank", "winsorize")
SERIES_FUNCTIONS = ("ffill", "trend")
INDICATOR_TERMS = ("i", "sunab")  # whole factors, which no expression may contain
CONTRASTS = ("Treatment", "Sum", "Helmert", "Diff", "Poly")
CALLABLE = frozenset(
    name
    for names in (
        (*NUMERIC, *STATEFUL_TRANSFORMS, *LAGS, *CONTRASTS, "C", "I", "Q", "isna"),
        (*CALENDAR_FUNCTIONS, *GROUP_FUNCTIONS, *SERIES_FUNCTIONS),
    )
    for name in names
    if name.isidentifier()
)
