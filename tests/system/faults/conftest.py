from collections.abc import Iterator

import pytest

from tests.system.faults.fault_stack import FaultStack


@pytest.fixture(scope="package")
def shared_fault_stack(tmp_path_factory: pytest.TempPathFactory) -> Iterator[FaultStack]:
    with FaultStack(tmp_path_factory.mktemp("faults"), {"REGFIT_WORKERS": "1"}) as fault_stack:
        yield fault_stack.start()


@pytest.fixture
def fault_stack(shared_fault_stack: FaultStack) -> FaultStack:
    """Running and empty, with a worker that fits one long job at a time."""
    shared_fault_stack.reset()
    return shared_fault_stack
