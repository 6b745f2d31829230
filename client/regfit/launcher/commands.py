"""How the API and a worker are started. The client never imports them."""

import sys


def build_module_command(package: str) -> list[str]:
    # -P keeps the current directory off sys.path: it may hold the user's own numpy.py.
    return [sys.executable, "-P", "-m", package]
