"""Work done ahead, in threads."""

import contextlib
import os
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")
CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def in_threads(
    function: Callable[[Item], Result], items: Sequence[Item], *, threads: int = min(CORES, 16)
) -> Iterator[Result]:
    """`map`, in order, through a Grain pipeline that holds only a few results at a time."""
    if len(items) < 2:
        yield from map(function, items)
        return
    import grain

    # Grain drops results that are None, so each travels in a tuple.
    dataset = grain.MapDataset.range(len(items)).map(lambda index: (function(items[index]),))
    options = grain.ReadOptions(num_threads=threads, prefetch_buffer_size=2 * threads)
    with contextlib.closing(iter(dataset.to_iter_dataset(options))) as results:
        for (result,) in results:
            yield result
