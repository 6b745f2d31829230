"""Keeps glibc from retaining the memory of ended requests. With another libc it does nothing."""

import ctypes
import platform

_M_ARENA_MAX = -8
_libc = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def limit_arenas() -> None:
    """By default, each thread's arena keeps up to 64 MiB that `release_free_memory` cannot free."""
    if _libc:
        _libc.mallopt(_M_ARENA_MAX, 1)


def release_free_memory() -> None:
    if _libc:
        _libc.malloc_trim(0)
