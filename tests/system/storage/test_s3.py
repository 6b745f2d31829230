"""Large datasets in S3, against SeaweedFS."""

import os
import signal

import pytest
from obstore.store import S3Store

from tests.support.stack import Stack, find_free_port
from tests.system.storage.support import (
    assert_dataset_is_intact,
    create_arrow_file,
    fit_dataset,
    run_regfit,
    upload_dataset,
)


@pytest.fixture(scope="module")
def s3_stack(seaweedfs, tmp_path_factory):
    with Stack(tmp_path_factory.mktemp("s3"), seaweedfs[1] | {"REGFIT_WORKERS": "1"}) as stack:
        yield stack.start()


@pytest.fixture
def bucket(seaweedfs):
    _, env = seaweedfs
    return S3Store.from_url(
        env["REGFIT_STORAGE_URL"],
        endpoint=env["AWS_ENDPOINT_URL"],
        access_key_id=env["AWS_ACCESS_KEY_ID"],
        secret_access_key=env["AWS_SECRET_ACCESS_KEY"],
        client_options={"allow_http": True},
    )


def list_paths(bucket):
    return sorted(each["path"] for each in bucket.list().collect())


def test_a_dataset_is_stored_fitted_backed_up_and_deleted(s3_stack, bucket, tmp_path):
    dataset_id = upload_dataset(s3_stack.http, create_arrow_file(1_200_000))
    assert [path[:24] for path in list_paths(bucket)] == [dataset_id] * 2
    assert_dataset_is_intact(s3_stack.http, dataset_id)

    assert run_regfit("backup", tmp_path / "backup.zip", env=s3_stack.env).returncode == 0
    assert run_regfit("restore", tmp_path / "backup.zip", "--data-dir", tmp_path).returncode == 0
    (restored_object,) = tmp_path.glob("storage/*/1")
    assert restored_object.read_bytes() == bytes(bucket.get(list_paths(bucket)[1]).bytes())

    s3_stack.http.delete(f"/v1/datasets/{dataset_id}").raise_for_status()
    assert list_paths(bucket) == []


def test_a_truncated_or_missing_object_is_reported(s3_stack, bucket):
    dataset_id = upload_dataset(s3_stack.http, create_arrow_file())
    (path,) = list_paths(bucket)
    for damage in (lambda: bucket.put(path, b"short"), lambda: bucket.delete(path)):
        damage()
        assert fit_dataset(s3_stack.http, dataset_id)["error"]["code"] == "dataset_file_missing"


def test_wrong_credentials_give_503_and_are_not_logged(s3_stack):
    port, first_api = find_free_port(), s3_stack.api
    api = s3_stack.start_api({"REGFIT_PORT": str(port), "AWS_SECRET_ACCESS_KEY": "wrong-secret"})
    response = s3_stack.http.post(
        f"http://127.0.0.1:{port}/v1/datasets", content=create_arrow_file()
    )
    s3_stack.kill(api)
    s3_stack.api = first_api

    assert (response.status_code, response.json()["code"]) == (503, "storage_unavailable")
    assert "403" in s3_stack.read_log(api)
    assert "wrong-secret" not in s3_stack.read_log(api)


def test_a_job_waits_while_s3_is_frozen(s3_stack, seaweedfs):
    dataset_id = upload_dataset(s3_stack.http, create_arrow_file())
    os.killpg(seaweedfs[0].pid, signal.SIGSTOP)
    try:
        body = {"dataset": dataset_id, "target": "y", "kind": "linear"}
        job = s3_stack.http.post("/v1/jobs", json=body, headers={"Prefer": "wait=1"}).json()
    finally:
        os.killpg(seaweedfs[0].pid, signal.SIGCONT)
    assert job["status"] in ("queued", "running")
    assert s3_stack.wait_for_job(job["id"])["status"] == "succeeded"
