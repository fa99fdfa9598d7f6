"""The stage that the run is in. The engine writes it; a terminal may display it."""

from collections.abc import Iterator
from contextlib import contextmanager


class Stage:
    def __init__(self, label: str = "Starting", total: float | None = None) -> None:
        self.label, self.total, self.done = label, total, 0.0


_current_stage = Stage()
_pinned_stage: Stage | None = None


def start_stage(label: str, total: float | None = None) -> Stage:
    global _current_stage
    _current_stage = Stage(label, total)
    return _current_stage


@contextmanager
def pin_stage(stage: Stage | None) -> Iterator[None]:
    """Keeps `stage` on display while its many small steps start stages of their own."""
    global _pinned_stage
    _pinned_stage = stage
    try:
        yield
    finally:
        _pinned_stage = None


def get_displayed_stage() -> Stage:
    return _pinned_stage or _current_stage
