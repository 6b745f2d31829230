"""The client's exceptions: the server's error classes, and those of the transport."""

import warnings
from collections.abc import Iterable

from regfit_core.errors import (
    Conflict,
    FitFailed,
    Forbidden,
    InvalidInput,
    Malformed,
    NotFound,
    QueueFull,
    RegfitError,
    StoreFull,
    StoreUnavailable,
    TooLarge,
    Unauthorized,
)
from regfit_core.warning_records import WarningRecord

__all__ = [
    "Conflict",
    "FitFailed",
    "Forbidden",
    "InvalidInput",
    "JobCancelled",
    "Malformed",
    "NotFound",
    "QueueFull",
    "RegfitError",
    "RegfitWarning",
    "ServerError",
    "ServerUnreachable",
    "StoreFull",
    "StoreUnavailable",
    "TooLarge",
    "Unauthorized",
]


class ServerUnreachable(RegfitError):
    """The connection to the server failed or was interrupted."""


class ServerError(RegfitError):
    """The server failed, or the response is not from a regfit server."""


class JobCancelled(RegfitError):
    """The job that was waited for has been cancelled."""


class RegfitWarning(UserWarning):
    """A condition that may make a fit or its scores misleading, such as imputed cells."""


STATUS_ERRORS: dict[int, type[RegfitError]] = {
    400: Malformed,
    401: Unauthorized,
    403: Forbidden,
    404: NotFound,
    409: Conflict,
    413: TooLarge,
    422: InvalidInput,
    429: QueueFull,
    503: StoreUnavailable,
    507: StoreFull,
}


def emit_warnings(records: Iterable[WarningRecord], stacklevel: int = 3) -> None:
    """The default `stacklevel` attributes each warning to the caller of a public method."""
    for record in records:
        warnings.warn(record["message"], RegfitWarning, stacklevel=stacklevel)
