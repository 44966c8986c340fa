"""Work done ahead, in threads."""

import collections
import os
from collections.abc import Callable, Generator, Iterable, Sized
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")
CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def in_threads(
    function: Callable[[Item], Result],
    items: Iterable[Item],
    *,
    threads: int = min(CORES, 16),
    wait: bool = False,
) -> Generator[Result, None, None]:
    """Maps `function` over `items` in order, holding only a few results at a time.

    After an error, or once it is closed, it starts no more calls. With `wait`, it also waits for
    those that are under way.
    """
    if isinstance(items, Sized) and len(items) < 2:
        yield from map(function, items)
        return
    pool, ahead = ThreadPoolExecutor(threads), collections.deque[Future[Result]]()
    try:
        for item in items:
            ahead.append(pool.submit(function, item))
            if len(ahead) > 2 * threads:
                yield ahead.popleft().result()
        while ahead:
            yield ahead.popleft().result()
    finally:
        pool.shutdown(wait, cancel_futures=True)
