"""Admission by memory: a request reserves its estimated peak before it allocates it."""

import threading
from collections import deque

from regfit_core.limits import MIB
from regfit_service.middleware.allocator import release_free_memory
from regfit_service.middleware.concurrency_limits import MAX_MEMORY_WAITERS, ConcurrencyLimit

_MAX_UNRESERVED_BYTES = MIB
_MAX_SMALL_BYTES, _SMALL_POOL_BYTES = 64 * MIB, 96 * MIB
# Estimates are capped at more than half of the pool, so the largest requests run one at a time.
_MAX_LARGE_BYTES, _LARGE_POOL_BYTES = 192 * MIB, 288 * MIB


class _MemoryPool:
    """A weighted semaphore that admits in arrival order."""

    def __init__(self, capacity: int) -> None:
        self._free_bytes = capacity
        self._condition = threading.Condition()
        self._waiters: deque[object] = deque()

    def acquire(self, size: int) -> None:
        with self._condition:
            self._waiters.append(waiter := object())
            self._condition.wait_for(
                lambda: self._waiters[0] is waiter and size <= self._free_bytes
            )
            self._waiters.popleft()
            self.release(-size)

    def release(self, size: int) -> None:
        """A negative `size` takes memory without waiting."""
        with self._condition:
            self._free_bytes += size
            self._condition.notify_all()


class MemoryBudget:
    """Small requests have their own pool, so they never wait behind large ones."""

    def __init__(self) -> None:
        self.small_pool = _MemoryPool(_SMALL_POOL_BYTES)
        self.large_pool = _MemoryPool(_LARGE_POOL_BYTES)
        self.waiters = ConcurrencyLimit(MAX_MEMORY_WAITERS, "large requests")


class Reservation:
    """One request's share of the budget. It is released before each wait, to prevent deadlock."""

    def __init__(self, budget: MemoryBudget) -> None:
        self.budget = budget
        self._pool = budget.small_pool
        self._size = 0

    def reserve(self, size: int) -> None:
        """Blocks until the reservation covers `size` bytes. Raises Busy if too many wait."""
        if min(size, _MAX_LARGE_BYTES) > max(self._size, _MAX_UNRESERVED_BYTES):
            self._acquire(size, is_small=size <= _MAX_SMALL_BYTES)

    def reserve_for_stream(self, size: int) -> None:
        """Holds exactly `size` bytes of the large pool, because the client sets the duration."""
        if not self._size or self._pool is self.budget.small_pool:
            self._acquire(size, is_small=False)
        self._pool.release(self._size - size)
        self._size = size

    def release(self) -> None:
        if self._size:
            if self._pool is self.budget.large_pool:
                release_free_memory()
            self._pool.release(self._size)
            self._size = 0

    def _acquire(self, size: int, is_small: bool) -> None:
        self.release()
        size = min(size, _MAX_LARGE_BYTES)
        if is_small:
            self._pool = self.budget.small_pool
            self._pool.acquire(size)
        else:
            self._pool = self.budget.large_pool
            with self.budget.waiters.acquire_slot():
                self._pool.acquire(size)
        self._size = size
