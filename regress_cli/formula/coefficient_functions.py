"""Nonlinear functions of the coefficients, for --estimate and --test."""

import re
from collections.abc import Mapping

import numpy as np

from regress_cli.arrays import Array
from regress_cli.errors import ModelError, UsageError, quote_text
from regress_cli.formula.derivatives import STEP_FUNCTIONS, differentiate_tree
from regress_cli.formula.functions import NUMERIC
from regress_cli.formula.hypotheses import CoefficientIndex, Hypothesis, parse_equalities
from regress_cli.formula.nodes import Node

_NAMED_EXPRESSION = re.compile(r"\s*([^=\[\]()]*[^=\[\]()\s])\s*=(?!=)(.*)", re.DOTALL)
_EXAMPLE = "write as 'ratio = b[x] / b[z]'"


def split_estimate(text: str) -> tuple[str, str]:
    """The name and the expression of an --estimate. An unnamed expression is its own name."""
    match = _NAMED_EXPRESSION.fullmatch(text)
    return (match[1], match[2].strip()) if match else (text.strip(), text.strip())


def _evaluate_tree(tree: Node, coefficients: Array, subject: str) -> tuple[Array, Array]:
    for node in tree.walk():
        is_smooth = node.is_call(*NUMERIC) and not node.is_call(*STEP_FUNCTIONS)
        if node.kind not in ("coefficient", "number") and not is_smooth:
            raise UsageError(
                f"{subject}: the delta method needs a differentiable function, which "
                f"{quote_text(node.display_name)} is not"
            )
    try:
        values, jacobian = differentiate_tree(tree, coefficients)
    except ValueError:  # from broadcasting
        raise UsageError(f"{subject} combines sets of coefficients of different sizes") from None
    if not (np.isfinite(values).all() and np.isfinite(jacobian).all()):
        raise ModelError(
            f"{subject} or its derivative is undefined at the estimated coefficients; check for "
            "a zero divisor, or a logarithm or root of a value that is not positive"
        )
    return values, jacobian


def _has_coefficient(tree: Node) -> bool:
    return any(node.kind == "coefficient" for node in tree.walk())


def evaluate_estimate(
    text: str, equations: Mapping[str, CoefficientIndex], coefficients: Array
) -> tuple[float, Array]:
    """The value and the gradient (k,) of an --estimate at `coefficients` (k,)."""
    subject = f"--estimate {quote_text(text)}"
    equalities = parse_equalities(split_estimate(text)[1], equations, "" not in equations)
    trees = [tree for sides in equalities for tree in sides]
    if len(trees) > 1 or not _has_coefficient(trees[0]):
        raise UsageError(f"{subject} is not one function of the coefficients; {_EXAMPLE}")
    values, jacobian = _evaluate_tree(trees[0], coefficients, subject)
    if len(values) > 1:
        raise UsageError(f"{subject} names a term of {len(values)} coefficients; name one of them")
    return values.item(), jacobian[0]


def linearize_hypothesis(
    text: str, equations: Mapping[str, CoefficientIndex], coefficients: Array
) -> Hypothesis:
    """The first-order expansion of nonlinear constraints around `coefficients` (k,)."""
    subject, forms, estimate = quote_text(text), list[Array](), 0.0
    for trees in parse_equalities(text, equations, "" not in equations):
        if not any(map(_has_coefficient, trees)):
            raise UsageError(f"{subject} has a part without a coefficient; write 'x / z = 1.5'")
        sides = [np.hstack(_evaluate_tree(tree, coefficients, subject)) for tree in trees]
        try:
            forms += [side - sides[-1] for side in sides[:-1]] or sides
        except ValueError:  # from broadcasting
            raise UsageError(f"{subject} equates sets of coefficients of different sizes") from None
        # As for a linear hypothesis, a constant side is no part of the estimate.
        first, last = (sides[i][0, 0] * _has_coefficient(trees[i]) for i in (0, -1))
        estimate = float(first - last if trees[1:] else first)
    rows = np.vstack(forms)
    distances, jacobian = rows[:, 0], rows[:, 1:]
    if not jacobian.any(axis=1).all():
        raise ModelError(f"{subject} has a zero gradient at the estimates, so it has no Wald test")
    return Hypothesis(text.strip(), jacobian, jacobian @ coefficients - distances, estimate)
