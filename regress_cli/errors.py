"""The failures that a user can cause, each with its exit status."""

import re
from collections.abc import Iterable
lazy from difflib import get_close_matches


class RegressError(Exception):
    """A failure whose message gives the cause and the remedy.

    A subclass passes its constructor arguments to `super().__init__`, so that it can be pickled.
    """

    status = 1


class FileError(RegressError):
    status = 1


class UsageError(RegressError):
    status = 2


class DataError(RegressError):
    status = 3


class ModelError(RegressError):
    status = 4


class UnknownColumnError(UsageError):
    """The message is built lazily: header detection raises many of these and shows one."""

    def __init__(self, name: str, headers: Iterable[str]) -> None:
        self.name, self.headers = name, [header for header in headers if header]
        super().__init__(name, self.headers)

    def __str__(self) -> str:
        problem = f"no column {quote_text(self.name)}"
        if term := _translate_stata_term(self.name, self.headers):
            return f"{problem}; for Stata's {self.name}, write {term}"
        if re.fullmatch(r"(year|quarter|month|weekday)\(.+\)", self.name):
            return f"{problem}; name the expression first, as in --define 'period = {self.name}'"
        if match := find_closest_match(self.name, self.headers):
            return (
                f"{problem}; did you mean {quote_text(match)}? "
                "`regress describe FILE` lists the columns"
            )
        return (
            f"{problem}; the columns are {format_list(self.headers)}; "
            "`regress describe FILE` summarizes them"
        )


def _translate_stata_term(name: str, headers: list[str]) -> str | None:
    """Return the formula term for a Stata operator on one of `headers`, such as i.educ or L2.x."""
    match = re.fullmatch(r"(i|ib|c|l|f|d)([0-9]{0,4})\.(.+)", name, re.IGNORECASE)
    if not match or match[3].casefold() not in map(str.casefold, headers):
        return None
    operator, number, column = match[1].lower(), match[2], match[3]
    if operator in ("l", "f"):
        return f"{'lag' if operator == 'l' else 'lead'}({column}{number and ', ' + number})"
    if operator == "d" and len(number) < 2:
        order = int(number or 1)
        return "diff(" * order + column + ")" * order
    if not number:
        return {"i": f"C({column})", "c": column}.get(operator)
    return {"i": f"I({column} == {number})", "ib": f"C({column}, Treatment({number}))"}.get(
        operator
    )


PARTIAL_FAILURE_STATUS = 5


def quote_text(text: str) -> str:
    return f"'{text}'" if len(text) <= 80 else f"'{text[:77]}...'"


def format_list(names: Iterable[str], max_count: int = 8) -> str:
    """Quote and join the first `max_count` names, and count the rest."""
    all_names = list(names)
    text = ", ".join(quote_text(name) for name in all_names[:max_count])
    return (
        text if len(all_names) <= max_count else f"{text} and {len(all_names) - max_count:,} more"
    )


def format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def find_closest_match(name: str, choices: Iterable[str]) -> str | None:
    folded = {choice.casefold(): choice for choice in choices if len(choice) < 300}
    matches = get_close_matches(name.casefold()[:300], folded, n=1, cutoff=0.55)
    return folded[matches[0]] if matches else None


def format_suggestion(name: str, choices: Iterable[str]) -> str:
    """Return a "; did you mean ...?" suffix, or "" if none of `choices` resembles `name`."""
    match = find_closest_match(name, choices)
    return f"; did you mean {quote_text(match)}?" if match else ""
