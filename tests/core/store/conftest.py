"""One real Redis for the store's tests, emptied for each."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing

import pytest
import redis

from regfit_core.limits import Limits
from regfit_core.settings import Settings
from regfit_core.store import Store
from tests.support.stack import Stack


@pytest.fixture(scope="session")
def store_url(tmp_path_factory: pytest.TempPathFactory) -> Iterator[str]:
    with Stack(tmp_path_factory.mktemp("store")) as stack:
        stack.start_redis()
        yield stack.redis_url


@pytest.fixture
def redis_client(store_url: str) -> Iterator[redis.Redis]:
    with redis.from_url(store_url) as client:
        client.config_set("maxmemory", 0)
        client.flushall()
        yield client


@pytest.fixture
def new_store(store_url: str, redis_client: redis.Redis) -> Iterator[Callable[..., Store]]:
    """Makes stores with the given limits."""
    with ExitStack() as stores:
        yield lambda **limits: stores.enter_context(
            closing(Store(Settings(redis_url=store_url, limits=Limits(**limits))))
        )


@pytest.fixture
def store(new_store: Callable[..., Store]) -> Store:
    return new_store()
