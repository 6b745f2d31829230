import pytest
from click.testing import CliRunner, Result

from regfit import Client
from regfit.cli import main
from tests.support.stack import Stack

KEYS = {"REGFIT_API_KEY": "a-key-for-everything", "REGFIT_SCORE_KEY": "a-key-for-scoring-only"}


@pytest.fixture(autouse=True)
def clear_client_environment(monkeypatch):
    for name in ("REGFIT_URL", "REGFIT_API_KEY"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def client(stack):
    with Client(stack.url) as client:
        yield client


@pytest.fixture(scope="package")
def idle_stack(tmp_path_factory):
    """Requires a key and has no worker, so that jobs stay queued."""
    with Stack(tmp_path_factory.mktemp("idle"), KEYS) as idle:
        idle.start_redis()
        idle.start_api()
        yield idle


@pytest.fixture
def idle_client(idle_stack):
    with Client(idle_stack.url, idle_stack.env["REGFIT_API_KEY"]) as client:
        yield client


@pytest.fixture
def regfit(stack, tmp_path, monkeypatch):
    """Runs a command in this process, in an empty directory, and checks its exit code."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments: object, stdin: bytes | None = None, exit_code: int = 0) -> Result:
        result = CliRunner().invoke(
            main,
            list(map(str, arguments)),
            stdin,
            {"REGFIT_URL": stack.url},
            catch_exceptions=False,
        )
        assert result.exit_code == exit_code, result.output
        return result

    return run
