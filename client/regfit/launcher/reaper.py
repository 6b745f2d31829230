"""Kills the launcher's process groups if the launcher dies first, even by kill -9.

It runs as a script of its own. Each line on standard input lists the groups that are now alive,
and the kernel closes that pipe when the launcher is gone.
"""

import os
import signal
import sys
from contextlib import suppress


def kill_group(group: int) -> None:
    # macOS returns EPERM for a group that holds only zombies.
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(group, signal.SIGKILL)


if __name__ == "__main__":
    groups: list[str] = []
    for line in sys.stdin:
        groups = line.split()
    for group in groups:
        kill_group(int(group))
