from contextlib import closing

import pytest

from regfit_core.settings import Settings
from regfit_core.store import Store
from regfit_service.scoring import model_cache


@pytest.fixture
def store(stack):
    with closing(Store(Settings(redis_url=stack.redis_url))) as connected:
        yield connected


def test_a_cached_model_is_not_loaded_again(store, linear_model, binary_model):
    cache = model_cache.ModelCache(store)

    first = cache.get(linear_model["id"])
    cache.get(binary_model["id"])

    assert cache.get(linear_model["id"]) is first


def test_a_model_larger_than_the_cache_is_kept_until_the_next(
    store, linear_model, binary_model, monkeypatch
):
    monkeypatch.setattr(model_cache, "MAX_MODEL_BYTES", 10)
    cache = model_cache.ModelCache(store)

    first = cache.get(linear_model["id"])
    assert cache.get(linear_model["id"]) is first

    cache.get(binary_model["id"])
    assert cache.get(linear_model["id"]) is not first
