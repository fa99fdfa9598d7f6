"""The Anderson-Rubin confidence set, as a sentence."""

from regress_cli.output.number_format import format_scaled
from regress_cli.schema import Interval, ResultRecord


def format_anderson_rubin(result: ResultRecord, digits: int | None) -> list[str]:
    """Returns a note that states the set, or [] if the result has none."""
    if (confidence_set := result.diagnostics.anderson_rubin) is None:
        return []
    intervals = confidence_set.intervals
    text = ", or ".join(
        _format_interval(each, 3 if digits is None else digits) for each in intervals
    )
    if not intervals:
        text = "empty: the instruments disagree, so some may be invalid"
    elif any(None in interval for interval in intervals):
        text += ": the instruments are too weak to bound it"
    subject = f"The {100 * (1 - result.alpha):.12g}% Anderson-Rubin set for {confidence_set.term}"
    return [f"{subject}, which allows for weak instruments, is {text}."]


def _format_interval(interval: Interval, digits: int) -> str:
    low, high = (None if bound is None else format_scaled(bound, digits) for bound in interval)
    if low is None:
        return "every value" if high is None else f"{high} and below"
    return f"{low} and above" if high is None else f"{low} to {high}"
