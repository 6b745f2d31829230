"""The memory and disk space that this process can use."""

import os
from contextlib import suppress
from pathlib import Path

from regfit_core.limits import MIB

MAX_DISK_RESERVE_BYTES = 256 * MIB


def measure_memory_bytes(root: Path = Path("/")) -> int:
    """The least of the machine's memory and the limits of this process's cgroup and its parents."""
    limits = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")]
    with suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            # Version 2 of cgroups names no controller.
            if not controllers or "memory" in controllers.split(","):
                name = "memory.limit_in_bytes" if controllers else "memory.max"
                group = Path(path.lstrip("/"))
                for directory in (group, *group.parents):
                    with suppress(OSError, ValueError):  # No limit is written as "max".
                        limit_file = root / "sys/fs/cgroup" / controllers / directory / name
                        limits.append(int(limit_file.read_text()))
    return min(limits)


def measure_usable_disk_bytes(path: str | Path, reserve_fraction: float = 1) -> int:
    """The free bytes on the disk of `path`, less a reserve for the writes that must not fail.

    The reserve is a tenth of the disk, up to MAX_DISK_RESERVE_BYTES, times `reserve_fraction`.
    """
    disk = os.statvfs(path)
    reserve_bytes = min(disk.f_blocks * disk.f_frsize // 10, MAX_DISK_RESERVE_BYTES)
    return disk.f_bavail * disk.f_frsize - int(reserve_bytes * reserve_fraction)
