"""Programs that only the tests use. `python -m tests.support.programs SPEC` fetches one."""

import asyncio
import os
import re
import shutil
import sys
from pathlib import Path

import pytest

from regfit.launcher.redis_binary import get_cache_directory, install_conda_package


def require_program(variable: str) -> Path:
    """The program that an environment variable names. Skips the test if it is unset."""
    if not os.environ.get(variable):
        pytest.skip(f"{variable} does not name the program: .ci/run fetches it")
    return Path(os.environ[variable])


def fetch_package(spec: str) -> Path:
    """Installs a conda-forge package once, and returns its directory of programs."""
    prefix = get_cache_directory() / "tests" / re.sub(r"\W", "-", spec)
    if not (prefix / "installed").exists():
        shutil.rmtree(prefix, ignore_errors=True)
        asyncio.run(install_conda_package(spec, prefix))
        (prefix / "installed").touch()
    return prefix / "bin"


if __name__ == "__main__":
    sys.stdout.write(f"{fetch_package(sys.argv[1])}\n")
