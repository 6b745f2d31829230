from pathlib import Path

import pytest

from regfit.launcher.redis_binary import find_redis_server


def create_fake_redis(directory: Path, version: str) -> Path:
    directory.mkdir(parents=True)
    binary = directory / "redis-server"
    binary.write_text(f"#!/bin/sh\necho 'Redis server v={version} sha=00000000:0 bits=64'\n")
    binary.chmod(0o755)
    return binary


@pytest.mark.parametrize(
    ("version", "is_used"), [("6.2.14", False), ("7.0.15", True), ("10.0.1", True)]
)
def test_the_redis_on_path_is_used_if_it_is_7_or_newer(tmp_path, monkeypatch, version, is_used):
    on_path = create_fake_redis(tmp_path / "bin", version)
    cached = create_fake_redis(tmp_path / "cache" / "regfit" / "redis" / "bin", "8.2.0")
    monkeypatch.setenv("PATH", str(on_path.parent))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))

    found = find_redis_server(before_fetch=lambda: pytest.fail("a cached Redis was fetched again"))

    assert found == (on_path if is_used else cached)
