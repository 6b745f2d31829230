"""The exceptions that regfit raises. The service maps these classes to HTTP statuses."""


class RegfitError(Exception):
    """`code` is stable, for programs. `detail` names the cause and the remedy, for people."""

    def __init__(self, code: str, detail: str) -> None:
        super().__init__(code, detail)
        self.code = code
        self.detail = detail

    def __str__(self) -> str:
        return self.detail


class Malformed(RegfitError):
    """The request cannot be parsed at all."""


class InvalidInput(RegfitError):
    """The request parses, but what it says is wrong or ambiguous."""


class TooLarge(RegfitError):
    """The input is past a size limit."""


class Unauthorized(RegfitError):
    """No valid key was sent."""


class Forbidden(RegfitError):
    """The key, host or origin may not do this."""


class NotFound(RegfitError):
    """No such job, model, dataset or plot."""


class Conflict(RegfitError):
    """The request contradicts what is stored."""


class QueueFull(RegfitError):
    """Too many jobs are waiting."""


class StoreFull(RegfitError):
    """The storage quota is used up."""


class StoreUnavailable(RegfitError):
    """Redis is unavailable."""


class FitFailed(RegfitError):
    """A valid request has no solution, such as separable classes at λ = 0."""


class StartupError(RegfitError):
    """A process cannot start: a bad setting, a busy port, a store from a newer release."""
