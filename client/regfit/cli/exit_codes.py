"""The exit codes of the command line."""

from enum import IntEnum


class ExitCode(IntEnum):
    FAILED = 1
    USAGE = 2
    NOT_BETTER = 3
    NO_SERVER = 4
    INTERRUPTED = 130
