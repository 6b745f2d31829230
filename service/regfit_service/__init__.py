"""The HTTP API and the web console."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from flask import Flask


def create_app() -> Flask:
    """The WSGI application, configured from the `REGFIT_*` variables. Raises StartupError."""
    # Importing the package must stay cheap, because its subprocesses do not need Flask.
    from regfit_core.settings import load_settings
    from regfit_service.app import build_app

    return build_app(load_settings())
