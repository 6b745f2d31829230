"""The package as users get it: in a clean environment, away from the checkout, with no Redis."""

import subprocess
import sys
import venv

import httpx
import pytest

from tests.support.commands import REPOSITORY_ROOT, Launcher, find_live_processes

pytestmark = [pytest.mark.install, pytest.mark.timeout(1500)]


def build_wheel(directory):
    subprocess.run(
        [sys.executable, "-m", "build", "--outdir", directory, REPOSITORY_ROOT], check=True
    )
    return next(directory.glob("*.whl"))


def get_commit_url(_):
    return f"git+{REPOSITORY_ROOT.as_uri()}"


@pytest.mark.parametrize("source", [build_wheel, get_commit_url])
def test_a_fresh_install_fetches_redis_and_runs_the_demo(tmp_path, source):
    bin_directory = tmp_path / "environment" / "bin"
    venv.create(bin_directory.parent, with_pip=True)
    install = [bin_directory / "pip", "install", "--quiet", source(tmp_path)]
    subprocess.run(install, cwd=tmp_path, check=True)
    minimal_env = {
        "PATH": str(bin_directory),
        "PYTHONPATH": "",
        "XDG_CACHE_HOME": str(tmp_path / "cache"),
    }

    with Launcher(
        tmp_path, tmp_path / "data", ["--demo"], minimal_env, bin_directory / "regfit"
    ) as launcher:
        launcher.wait_for_output("Still serving")
        for page in ("/", "/docs"):
            assert httpx.get(launcher.url + page, trust_env=False, follow_redirects=True).is_success
        started = launcher.list_descendants()
        assert launcher.send_interrupt() == 0

    assert launcher.output.startswith("Fetching Redis")
    assert len(list((tmp_path / "regfit-demo").glob("*.png"))) == 2
    assert find_live_processes(started) == []
