"""A store as each format held it, in a form that any Redis can load.

`python -m tests.core.store.format_fixture` writes the fixture of the current format. Run it when
FORMAT increases, and keep the earlier fixtures.
"""

import base64
import json
import tempfile
from dataclasses import replace
from pathlib import Path

import redis

from regfit_core.parsing.inline_data import read_inline_training_table
from regfit_core.settings import Settings
from regfit_core.store import Idempotency, Store
from regfit_core.store.keys import FORMAT, Key
from tests.core.store.support import run_queued_job, submit_fit
from tests.support.stack import Stack

FIXTURES = Path(__file__).parent / "formats"
KEY = Idempotency.from_request("fixture", b"{}")
LONG_COLUMN = [0.5, None, -1.2, 3] * 2_048


def restore_fixture(redis_client: redis.Redis, fixture: Path) -> None:
    restore_store(redis_client, json.loads(fixture.read_text("utf-8")))


def restore_store(redis_client: redis.Redis, saved: dict[str, dict[str, object]]) -> None:
    for key, value in saved["string"].items():
        redis_client.set(key, base64.b64decode(value) if key.startswith(Key.CHUNK) else value)
    for key, fields in saved["hash"].items():
        redis_client.hset(key, mapping=fields)
    for key, scores in saved["zset"].items():
        redis_client.zadd(key, scores)


def dump_store(redis_client: redis.Redis) -> dict[str, dict[str, object]]:
    """Streams and Celery's list are left out: a store may lose those at any time."""
    saved = {"string": {}, "hash": {}, "zset": {}}
    for key in sorted(map(bytes.decode, redis_client.keys("*"))):
        match redis_client.type(key):
            case b"string":
                value = redis_client.get(key)
                value = base64.b64encode(value) if key.startswith(Key.CHUNK) else value
                saved["string"][key] = value.decode()
            case b"hash":
                saved["hash"][key] = {
                    k.decode(): v.decode() for k, v in redis_client.hgetall(key).items()
                }
            case b"zset":
                scores = redis_client.zrange(key, 0, -1, withscores=True)
                saved["zset"][key] = {member.decode(): score for member, score in scores}
    return saved


def _populate_store(store: Store) -> None:
    long, *_ = read_inline_training_table(LONG_COLUMN, LONG_COLUMN)
    store.datasets.add(replace(long, columns=long.columns[:1]), "long.csv")
    columns = {"x1": [1, 2, 3, 4, 5], "town": ["a", "b", None, "a", "b"]}
    table, *_ = read_inline_training_table(columns, [1, 3, 2, 5, 4])
    dataset_id = store.datasets.add(table, "towns.csv")["id"]
    for lambda_ in (0.0, [1.0, 10.0]):
        submit_fit(store, dataset_id, features=["x1"], lambda_=lambda_, name="line")
        run_queued_job(store)
    store.names.set_alias("line", "prod", 1)
    submit_fit(store, read_inline_training_table([1, 2, 3, 4], [0, 0, 1, 1])[0], kind="logistic")
    run_queued_job(store)
    submit_fit(store, key=KEY, name="line")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory, Stack(Path(directory)) as stack:
        stack.start_redis()
        _populate_store(Store(Settings(redis_url=stack.redis_url)))
        text = json.dumps(dump_store(redis.from_url(stack.redis_url)), indent=1, ensure_ascii=False)
        (FIXTURES / f"{FORMAT}.json").write_text(text + "\n", "utf-8")
