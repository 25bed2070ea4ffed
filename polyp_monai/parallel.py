"""Overlapping file work with computation."""

import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

_BACKGROUND = 8
THREADS = min(os.cpu_count() or 1, 8)


def thread_map(
    function: Callable[[Item], Result], items: Iterable[Item], threads: int = THREADS, ahead: int = 0
) -> Generator[Result, None, None]:
    """`map` on threads, in order, and never more than `threads` or `ahead` items ahead, so that memory stays flat.

    If the caller stops early, the items that have not been started are dropped.
    """
    pool = ThreadPoolExecutor(threads)
    pending: deque[Future[Result]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > max(threads, ahead):
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def read_ahead(items: Iterable[Item], depth: int = 3) -> Generator[Item, None, None]:
    """Produce up to `depth` items in advance, on one other thread."""
    iterator, end = iter(items), object()
    pool = ThreadPoolExecutor(1)
    try:
        pending = deque(pool.submit(next, iterator, end) for _ in range(depth))
        while (item := pending.popleft().result()) is not end:
            pending.append(pool.submit(next, iterator, end))
            yield item  # type: ignore[misc]
    finally:
        pool.shutdown(cancel_futures=True)


def give_way() -> None:
    """Let the process's other threads run before this one from now on. Only Linux has priorities for threads."""
    if sys.platform == "linux":
        thread = threading.get_native_id()
        os.setpriority(os.PRIO_PROCESS, thread, max(os.getpriority(os.PRIO_PROCESS, thread), _BACKGROUND))
