"""Large datasets in a directory, through crashes and mistakes."""

import io
import os
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import httpx
import numpy as np
import pytest
import redis

from regfit import Client
from regfit_core.limits import MIB
from regfit_core.settings import Settings
from regfit_core.store import Store
from regfit_core.store.datasets import stage_dataset
from regfit_core.store.keys import Key
from regfit_core.store.repository import Upload
from regfit_core.store.space.reclamation import collect_garbage
from tests.client.proxy import start_proxy
from tests.core.store.support import create_random_table, expire_members
from tests.support.waiting import wait_until
from tests.system.storage.support import (
    assert_dataset_is_intact,
    create_arrow_file,
    fit_dataset,
    list_dataset_ids,
    upload_dataset,
)

TABLE = create_arrow_file()


@pytest.fixture
def storage(file_stack):
    return file_stack.directory / "storage"


@pytest.fixture
def redis_client(file_stack):
    with redis.from_url(file_stack.redis_url) as client:
        yield client


def open_store(stack, storage):
    url = storage and storage.as_uri()
    return closing(Store(Settings(redis_url=stack.redis_url, storage_url=url)))


def test_a_large_dataset_is_a_file_until_it_is_deleted(file_stack, storage, redis_client):
    small_id = upload_dataset(file_stack.http, create_arrow_file(100))
    large_id = upload_dataset(file_stack.http, TABLE)
    assert list_dataset_ids(storage) == [large_id]
    assert redis_client.keys(f"{Key.CHUNK}{large_id}*") == []
    assert_dataset_is_intact(file_stack.http, small_id)
    assert_dataset_is_intact(file_stack.http, large_id)

    file_stack.http.delete(f"/v1/datasets/{large_id}").raise_for_status()
    assert list_dataset_ids(storage) == []


def test_the_file_of_a_job_is_deleted_when_the_job_ends(file_stack, storage):
    query = {"kind": "linear", "target": "y"}
    job = file_stack.http.post("/v1/jobs/file", params=query, content=TABLE).json()
    assert file_stack.wait_for_job(job["id"])["status"] == "succeeded"
    wait_until(lambda: list_dataset_ids(storage) == [])


def test_a_file_is_synced_before_its_record_is_committed(file_stack, storage, monkeypatch):
    dataset_counts, fsync = {}, os.fsync

    def record_fsync(descriptor):
        fsync(descriptor)
        dataset_counts[os.fstat(descriptor).st_ino] = store.read_statistics().datasets

    with open_store(file_stack, storage) as store:
        initial_count = store.read_statistics().datasets
        monkeypatch.setattr(os, "fsync", record_fsync)
        dataset_id = store.datasets.add(create_random_table(1_200_000))["id"]
        paths = [storage, *storage.rglob("*")]
        assert [dataset_counts.get(path.stat().st_ino) for path in paths] == [initial_count] * 4
        store.datasets.delete(dataset_id)


def test_only_the_requested_columns_are_read(file_stack, storage):
    table = create_random_table(1_500_000, ("a", "b", "c"))
    with open_store(file_stack, storage) as store:
        dataset_id = store.datasets.add(table)["id"]
        # Column b spans objects 0 and 1, and only column c reaches object 2.
        (last_object,) = storage.glob("*/2")
        last_object.unlink()
        (column,) = store.datasets.load(dataset_id, ["b"]).columns
        store.datasets.delete(dataset_id)
    assert np.array_equal(column.values, table.columns[1].values)


@pytest.mark.parametrize("remaining_bytes", [None, 10, MIB])
def test_a_missing_or_truncated_file_is_reported(file_stack, storage, remaining_bytes):
    dataset_id = upload_dataset(file_stack.http, TABLE)
    (directory,) = storage.iterdir()
    if remaining_bytes:
        os.truncate(directory / "0", remaining_bytes)
    else:
        shutil.rmtree(directory)

    error = fit_dataset(file_stack.http, dataset_id)["error"]
    assert error["code"] == "dataset_file_missing"
    assert directory.name in error["message"]
    assert file_stack.http.delete(f"/v1/datasets/{dataset_id}").status_code == 204


def test_a_dataset_stored_in_redis_earlier_still_opens(file_stack, storage):
    with open_store(file_stack, None) as store:
        dataset_id = store.datasets.add(create_random_table(100_000, ("x", "y")))["id"]
    assert list_dataset_ids(storage) == []
    assert fit_dataset(file_stack.http, dataset_id)["status"] == "succeeded"


def test_another_store_in_the_same_directory_deletes_only_its_own(file_stack, storage, new_stack):
    dataset_id = upload_dataset(file_stack.http, TABLE)
    other_stack = new_stack()
    other_stack.start_redis()
    with open_store(other_stack, storage) as store:
        store.datasets.delete(store.datasets.add(create_random_table(100_000))["id"])
    assert list_dataset_ids(storage) == [dataset_id]
    file_stack.http.delete(f"/v1/datasets/{dataset_id}")


def test_a_file_written_after_its_upload_was_swept_is_deleted(file_stack, storage, redis_client):
    with open_store(file_stack, storage) as store:
        stage_dataset(
            Upload(store.backends, store.connection), "late", create_random_table(100_000)
        )
        (directory,) = storage.iterdir()
        expire_members(redis_client, Key.UPLOADS)
        collect_garbage(store.connection, store.backends.files)
        assert list_dataset_ids(storage) == []

        store.backends.files.write(directory.name, [memoryview(b"late")], lambda: None)
        expire_members(redis_client, Key.GARBAGE)
    wait_until(lambda: list_dataset_ids(storage) == [])


def test_concurrent_uploads_with_one_key_store_one_dataset(file_stack, storage):
    def post(content=TABLE, **params):
        headers = {"Idempotency-Key": "upload-1"}
        return file_stack.http.post("/v1/datasets", content=content, params=params, headers=headers)

    with ThreadPoolExecutor(4) as executor:
        responses = list(executor.map(post, [TABLE] * 4))
    (dataset_id,) = {response.json()["id"] for response in [*responses, post()]}
    wait_until(lambda: list_dataset_ids(storage) == [dataset_id])
    for response in (post(create_arrow_file(10)), post(name="other"), post(max_rows=5)):
        assert response.json()["code"] == "idempotency_key_reused"

    file_stack.http.delete(f"/v1/datasets/{dataset_id}")
    assert post(create_arrow_file(10)).status_code == 201


def test_concurrent_imports_with_one_key_store_one_version(file_stack):
    model_id = file_stack.fit(x=[1, 2, 3], y=[3, 5, 7], kind="linear")["model_id"]
    export = file_stack.http.get(f"/v1/models/{model_id}/export").json()

    def post(name):
        headers = {"Idempotency-Key": "import-1"}
        return file_stack.http.post(
            "/v1/models", json=export, params={"name": name}, headers=headers
        )

    with ThreadPoolExecutor(4) as executor:
        first, *others = [each.json() for each in executor.map(post, ["imported"] * 4)]
    assert [*others, post("imported").json()] == [first] * 4
    assert first["version"] == 1
    assert post("other").status_code == 409


def test_the_client_retries_an_upload_and_an_import_without_duplicates(file_stack):
    with start_proxy(file_stack.http) as proxy, Client(proxy.url) as client:
        proxy.drop_next_response_to = "POST /v1/datasets"
        client.datasets.upload({"x": [1, 2]}, name="retried")
        model_id = file_stack.fit(x=[1, 2, 3], y=[3, 5, 7], kind="linear")["model_id"]
        export = file_stack.http.get(f"/v1/models/{model_id}/export").content
        proxy.drop_next_response_to = "POST /v1/models"
        model = client.models.add(io.BytesIO(export), "retried")

        assert len(proxy.requests) == 4
        assert model["version"] == 1
        assert [each["name"] for each in client.datasets.list()].count("retried") == 1


@pytest.mark.parametrize("role", ["api", "redis"])
def test_a_crash_during_the_write_leaves_no_file(file_stack, storage, redis_client, role):
    content, stored_bytes = create_arrow_file(4_000_000), redis_client.get(Key.STORED_BYTES)
    with ThreadPoolExecutor(1) as executor:
        future = executor.submit(file_stack.http.post, "/v1/datasets", content=content)
        wait_until(lambda: list_dataset_ids(storage), interval_s=0.001)
        os.killpg(getattr(file_stack, role).pid, signal.SIGSTOP)
        file_stack.kill(getattr(file_stack, role))
        assert isinstance(future.exception(), httpx.TransportError) or future.result().is_error
    assert list_dataset_ids(storage)

    getattr(file_stack, f"start_{role}")()
    wait_until(lambda: list_dataset_ids(storage) == [])
    redis_client.connection_pool.disconnect()
    assert redis_client.get(Key.STORED_BYTES) == stored_bytes
