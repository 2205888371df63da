"""Work on several threads, whose results come in order and are never far ahead of their reader."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")
U = TypeVar("U")

_THREADS = min(os.cpu_count() or 1, 8)


def in_threads(work: Callable[[T], U], items: Iterable[T]) -> Iterator[U]:
    """Yield the result for each item. Unlike `Executor.map`, it holds only two for each thread."""
    pending = deque[Future[U]]()
    with ThreadPoolExecutor(_THREADS) as pool:
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > 2 * _THREADS:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
