"""Distributes a pass over the data across threads."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from functools import cache

_CORE_COUNT = (
    len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
)
# NumPy releases the GIL only inside each call, so more threads than this would contend for it.
_MAX_THREADS = min(_CORE_COUNT, 4)
_MIN_CELLS_PER_THREAD = 1_000_000


def map_in_threads[Item, Result](
    function: Callable[[Sequence[Item]], Result], items: Sequence[Item], cell_count: int
) -> list[Result]:
    """`function` on consecutive chunks of `items`. The split is fixed, so sums are reproducible."""
    count = min(_MAX_THREADS, len(items), cell_count // _MIN_CELLS_PER_THREAD)
    if count <= 1:
        return [function(items)]
    chunks = [items[len(items) * i // count : len(items) * (i + 1) // count] for i in range(count)]
    # The context carries NumPy's error state.
    pool = _get_pool(os.getpid())
    futures = [pool.submit(copy_context().run, function, chunk) for chunk in chunks[1:]]
    return [function(chunks[0]), *(future.result() for future in futures)]


@cache
def _get_pool(_process_id: int) -> ThreadPoolExecutor:
    """One for each process, because threads do not survive a fork."""
    return ThreadPoolExecutor(_MAX_THREADS - 1, thread_name_prefix="sweep")
