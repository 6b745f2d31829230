"""Fixtures that every directory of tests may use."""

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path

import pytest

# As in a worker. On small matrices, threads only contend with the other test process.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("OMP_NUM_THREADS", "1")

from tests.support.stack import Env, Stack


def pytest_make_parametrize_id(val: object, argname: str) -> str | None:
    """Binary files often hold the time of writing, and all test processes must agree on ids."""
    return argname if isinstance(val, bytes) and not val.isascii() else None


@pytest.fixture(scope="session")
def stack(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Stack]:
    """Running, and shared by the whole session: a test must not stop or fill it."""
    with Stack(tmp_path_factory.mktemp("stack")) as shared:
        yield shared.start()


@pytest.fixture
def new_stack(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Callable[..., Stack]]:
    """Makes private stacks, not yet started, which are killed when the test ends."""
    with ExitStack() as stacks:

        def make(env: Env | None = None) -> Stack:
            return stacks.enter_context(Stack(tmp_path_factory.mktemp("stack"), env))

        yield make


@pytest.fixture(scope="session")
def reference() -> Path:
    """The directory of published data sets, whose licences keep them out of the repository."""
    directory = os.environ.get("REGFIT_REFERENCE_DATA")
    if not directory:
        pytest.skip("REGFIT_REFERENCE_DATA does not name the directory of reference data")
    return Path(directory).resolve(strict=True)
