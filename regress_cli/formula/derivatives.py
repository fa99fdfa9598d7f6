"""Derivatives of expressions, by forward-mode differentiation (Griewank and Walther, 2008)."""

from collections.abc import Callable, Sequence

import numpy as np

from regress_cli.arrays import Array
from regress_cli.formula.functions import LOGICAL, NUMERIC
from regress_cli.formula.nodes import Node

# Their derivative is zero wherever it exists.
STEP_FUNCTIONS = ("sign", "floor", "ceil", "trunc", "round", "//", *LOGICAL)
# The partial derivative of each other function in NUMERIC, by argument.
_PARTIALS: dict[str, Callable[..., tuple[Array | float, ...]]] = {
    **dict.fromkeys(("log", "ln"), lambda x: (1 / x,)),
    "log2": lambda x: (1 / (x * np.log(2)),),
    "log10": lambda x: (1 / (x * np.log(10)),),
    "log1p": lambda x: (1 / (1 + x),),
    **dict.fromkeys(("exp", "expm1"), lambda x: (np.exp(x),)),
    "exp2": lambda x: (np.exp2(x) * np.log(2),),
    "sqrt": lambda x: (0.5 / np.sqrt(x),),
    "cbrt": lambda x: (1 / (3 * np.cbrt(x) ** 2),),
    "square": lambda x: (2 * x,),
    "reciprocal": lambda x: (-1 / x**2,),
    **dict.fromkeys(("abs", "absolute"), lambda x: (np.sign(x),)),
    "sin": lambda x: (np.cos(x),),
    "cos": lambda x: (-np.sin(x),),
    "tan": lambda x: (1 / np.cos(x) ** 2,),
    "arcsin": lambda x: (1 / np.sqrt(1 - x * x),),
    "arccos": lambda x: (-1 / np.sqrt(1 - x * x),),
    "arctan": lambda x: (1 / (1 + x * x),),
    "sinh": lambda x: (np.cosh(x),),
    "cosh": lambda x: (np.sinh(x),),
    "tanh": lambda x: (1 / np.cosh(x) ** 2,),
    **dict.fromkeys(("arcsinh", "asinh"), lambda x: (1 / np.hypot(1, x),)),
    "arccosh": lambda x: (1 / np.sqrt(x * x - 1),),
    "arctanh": lambda x: (1 / (1 - x * x),),
    "negative": lambda x: (-1.0,),
    **dict.fromkeys(("**", "power"), lambda x, p: (p * x ** (p - (p != 0)), x**p * np.log(x))),
    # At a kink, the mean of the two one-sided derivatives.
    "minimum": lambda a, b: (np.heaviside(b - a, 0.5), np.heaviside(a - b, 0.5)),
    "maximum": lambda a, b: (np.heaviside(a - b, 0.5), np.heaviside(b - a, 0.5)),
    "clip": lambda x, low, high: (
        np.heaviside(x - low, 0.5) * np.heaviside(high - x, 0.5),
        np.heaviside(low - x, 0.5),
        np.heaviside(x - high, 0.5),
    ),
    "where": lambda condition, a, b: (0.0, condition != 0, condition == 0),
    "+": lambda a, b: (1.0, 1.0),
    "-": lambda a, b: (1.0, -1.0),
    "*": lambda a, b: (b, a),
    "/": lambda a, b: (1 / b, -a / b / b),
    "%": lambda a, b: (1.0, -(a // b)),
}


@np.errstate(all="ignore")
def apply_chain_rule(function: str, values: Sequence[Array], slopes: Sequence[Array]) -> Array:
    """The derivative of `function(*values)`, given the derivatives `slopes` of its arguments."""
    total = np.zeros(np.broadcast_shapes(*(each.shape for each in (*values, *slopes))))
    if function in STEP_FUNCTIONS:
        return total
    for partial, slope in zip(_PARTIALS[function](*values), slopes, strict=True):
        # A constant argument or an unselected branch contributes 0, even where it is undefined.
        is_zero = (slope == 0) | ((partial == 0) & (function == "where"))
        total += np.where(is_zero, 0, partial * slope)
    return total


@np.errstate(all="ignore")
def differentiate_tree(tree: Node, coefficients: Array) -> tuple[Array, Array]:
    """The values (q, 1) and the Jacobian (q, k) of `tree` at `coefficients` (k,)."""
    stack: list[tuple[Array, Array]] = []
    for node in reversed(list(tree.walk())):  # iterative, because a long sum is a deep tree
        jacobian = np.zeros((len(node.indices) or 1, len(coefficients)))
        if node.kind == "coefficient":
            jacobian[range(len(jacobian)), node.indices] = 1
            stack.append((coefficients[list(node.indices), None], jacobian))
        elif node.kind == "number":
            stack.append((np.full((1, 1), float(node.value)), jacobian))
        else:
            values, slopes = zip(*(stack.pop() for _ in node.children), strict=True)
            value = NUMERIC[node.value][0](*values)
            stack.append((value, apply_chain_rule(node.value, values, slopes)))
    return stack.pop()
