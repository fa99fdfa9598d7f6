"""A thread pool for each run. Results come back in order, so threads never change a sum."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import chain, islice

import numpy as np

_MAX_DEFAULT_THREADS = 16
_pool: ContextVar[tuple[ThreadPoolExecutor, int] | None] = ContextVar("pool", default=None)


@contextmanager
def use_threads(thread_count: int | None) -> Iterator[None]:
    """The context of all numerical work. Undefined values are found as NaN, so numpy is silent."""
    thread_count = thread_count or min(os.process_cpu_count() or 1, _MAX_DEFAULT_THREADS)
    # One more than requested: at any moment one is waiting, for polars or for the interpreter.
    executor = ThreadPoolExecutor(thread_count + 1, initializer=_initialize_worker)
    try:
        with np.errstate(all="ignore"), _pool.set((executor, thread_count)):
            yield
    finally:
        executor.shutdown(wait=False, cancel_futures=True)


def _initialize_worker() -> None:
    _pool.set(None)  # a worker that waited for its own pool would deadlock
    np.seterr(all="ignore")


def start_task[Value](function: Callable[[], Value]) -> Callable[[], Value]:
    """Starts `function` on the pool, if any. Call the result once, to get its value."""
    executor, thread_count = _pool.get() or (None, 1)
    return function if executor is None or thread_count == 1 else executor.submit(function).result


def map_in_order[Item, Value](
    function: Callable[[Item], Value], items: Iterable[Item]
) -> Iterator[Value]:
    """Like `map`, a few items ahead of the consumer."""
    executor, thread_count = _pool.get() or (None, 1)
    remaining = iter(items)
    head = list(islice(remaining, 2))
    is_serial, remaining = thread_count == 1 or len(head) < 2, chain(iter(head), remaining)
    del head  # so that the first items are freed once they are used
    if executor is None or is_serial:
        yield from map(function, remaining)
    else:
        yield from executor.map(function, remaining, buffersize=thread_count + 1)
