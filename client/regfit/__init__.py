"""The Python client. Names are imported on first use, so the command line starts fast."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from regfit.client import Client
    from regfit.errors import RegfitError, RegfitWarning
    from regfit.jobs import Job
    from regfit.model import Model
    from regfit.scorers import Scores
    from regfit_core.specs.reading import ReadOptions

__all__ = ["Client", "Job", "Model", "ReadOptions", "RegfitError", "RegfitWarning", "Scores"]

_MODULE_BY_NAME = {
    "Client": "regfit.client",
    "Job": "regfit.jobs",
    "Model": "regfit.model",
    "ReadOptions": "regfit_core.specs.reading",
    "RegfitError": "regfit.errors",
    "RegfitWarning": "regfit.errors",
    "Scores": "regfit.scorers",
}

# Hidden from type checkers, which would otherwise accept any misspelt name.
if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _MODULE_BY_NAME:
            raise AttributeError(f"module 'regfit' has no attribute {name!r}")
        return getattr(import_module(_MODULE_BY_NAME[name]), name)


def __dir__() -> list[str]:
    return __all__
