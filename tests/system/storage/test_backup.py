"""regfit backup and regfit restore."""

import io
import shutil
import stat
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import httpx
import pytest
import redis

from regfit_core.errors import NotFound, StartupError
from regfit_core.settings import Settings
from regfit_core.store import Store
from regfit_core.store.backup import restore
from regfit_core.store.backup.create import create_backup
from regfit_core.store.backup.restore import restore_backup
from tests.core.store.support import (
    create_model,
    create_random_table,
    delete_everything,
    iterate_pages,
    list_leaked_state,
    run_queued_job,
    submit_fit,
)
from tests.support.commands import Launcher
from tests.support.programs import require_program
from tests.system.storage.support import (
    LINE,
    assert_dataset_is_intact,
    create_arrow_file,
    list_dataset_ids,
    run_fit,
    run_regfit,
    upload_dataset,
)

LARGE_TABLE = create_random_table(100_000)


@pytest.fixture
def new_store(new_stack):
    """Makes a Redis and a storage directory, and returns their settings, store and directory."""
    stores = []

    def make(storage=None):
        stack = new_stack()
        stack.start_redis()
        storage = storage or stack.directory / "storage"
        settings = Settings(redis_url=stack.redis_url, storage_url=storage.as_uri())
        stores.append(Store(settings))
        stores[-1].check()
        return settings, stores[-1], storage

    yield make
    for store in stores:
        store.close()


def create_archive(settings, output=None):
    output = output or io.BytesIO()
    create_backup(settings, output)
    return output


def assert_nothing_remains_after_deletion(settings, store):
    delete_everything(store)
    store.datasets.delete(store.datasets.add(LARGE_TABLE)["id"])
    with redis.from_url(settings.redis_url) as client:
        assert list_leaked_state(client) == []


def test_a_running_launcher_is_backed_up_and_restored_into_an_older_redis(tmp_path):
    file, old_redis = tmp_path / "backup.zip", require_program("REGFIT_TEST_REDIS_7")
    paths = ("/v1/jobs", "/v1/models", "/v1/datasets", "/v1/names", "/v1/models/line@prod")
    with Launcher(tmp_path, tmp_path / "first", ["--workers", "1"]) as launcher:
        launcher.wait_for_output("regfit is ready")
        with httpx.Client(base_url=launcher.url, trust_env=False, timeout=90) as http:
            run_fit(http, **LINE, name="line")
            http.put("/v1/models/line/aliases/prod", json={"version": 1}).raise_for_status()
            dataset_id = upload_dataset(http, create_arrow_file())
            http.post("/v1/datasets?name=größe", content="größe,y\nä,1\nö,2\n").raise_for_status()
            expected = [http.get(path).raise_for_status().json() for path in paths]
        assert run_regfit("backup", file, "--data-dir", tmp_path / "first").returncode == 0
        rejected = run_regfit("restore", file, "--data-dir", tmp_path / "first")
        assert (rejected.returncode, b"nothing was restored" in rejected.stderr) == (1, True)
    assert stat.S_IMODE(file.stat().st_mode) == 0o600

    env, data_dir = {"PATH": str(old_redis.parent)}, tmp_path / "second"
    result = run_regfit("restore", "-", "--data-dir", data_dir, env=env, input=file.read_bytes())
    assert b"Restored jobs: 1, models: 1, datasets: 2." in result.stderr
    with Launcher(tmp_path, data_dir, ["--workers", "1"], env) as launcher:
        launcher.wait_for_output("regfit is ready")
        with httpx.Client(base_url=launcher.url, trust_env=False, timeout=90) as http:
            assert [http.get(path).json() for path in paths] == expected
            assert_dataset_is_intact(http, dataset_id)
            assert run_fit(http, **LINE, name="line")["model"]["version"] == 2


def test_a_backup_under_load_is_consistent(new_store):
    settings, store, _ = new_store()
    stop_requested = threading.Event()
    for _ in range(300):
        store.models.add(create_model())

    def change_store():
        while not stop_requested.is_set():
            job_id = submit_fit(store, LARGE_TABLE, name="line")["id"]
            run_queued_job(store)
            store.datasets.delete(store.datasets.add(LARGE_TABLE)["id"])
            store.models.delete(store.jobs.get(job_id)["model_id"])
            store.jobs.delete(job_id)

    with ThreadPoolExecutor(1) as executor:
        future = executor.submit(change_store)
        try:
            archives = [create_archive(settings) for _ in range(4)]
        finally:
            stop_requested.set()
        future.result()

    for archive in archives:
        target_settings, target, storage = new_store()
        assert restore_backup(target_settings, archive).missing_dataset_ids == []
        for model in iterate_pages(target.models.list_page):
            target.models.load(model["id"])
        assert_nothing_remains_after_deletion(target_settings, target)
        assert list_dataset_ids(storage) == []


def test_what_is_deleted_during_a_backup_is_whole_or_absent(new_store):
    settings, store, storage = new_store()
    model_ids = [store.models.add(create_model()).id for _ in range(201)]
    dataset_ids = [store.datasets.add(create_random_table(rows))["id"] for rows in (9, 100_000)]
    job_id = submit_fit(store, LARGE_TABLE)["id"]

    class DeletingOutput(io.BytesIO):
        def write(self, data):
            with suppress(NotFound):
                if b"keys/" in bytes(data):
                    store.models.delete(model_ids[0])
                elif b"blobs/" in bytes(data):
                    store.models.delete(model_ids[1])
                    for dataset_id in dataset_ids:
                        store.datasets.delete(dataset_id)
            return super().write(data)

    archive = create_archive(settings, DeletingOutput())
    assert store.datasets.list_page()["items"] == []
    # The copy shares the original's directory.
    target_settings, target, _ = new_store(storage)
    summary = restore_backup(target_settings, archive)
    assert_nothing_remains_after_deletion(settings, store)

    assert summary.counts == {"jobs": 1, "models": 200, "datasets": 2}
    assert target.models.load(model_ids[1]).id == model_ids[1]
    assert [target.datasets.load(each).row_count for each in dataset_ids] == [9, 100_000]
    run_queued_job(target)
    assert target.jobs.get(job_id)["status"] == "succeeded"
    assert_nothing_remains_after_deletion(target_settings, target)
    assert list_dataset_ids(storage) == []


def test_an_interrupted_restore_blocks_the_store_and_can_be_repeated(new_store, monkeypatch):
    settings, store, _ = new_store()
    dataset_id = store.datasets.add(LARGE_TABLE)["id"]
    archive, (target_settings, target, storage) = create_archive(settings), new_store()
    with monkeypatch.context() as patch:
        patch.setattr(restore, "_count_stored_bytes", lambda _: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            restore_backup(target_settings, archive)
    with pytest.raises(StartupError, match="`regfit restore` has not finished"):
        target.check()

    restore_backup(target_settings, archive)
    assert list_dataset_ids(storage) == [dataset_id]
    assert target.datasets.load(dataset_id).row_count == LARGE_TABLE.row_count


def test_files_are_restored_into_redis_and_a_missing_one_is_reported(new_store):
    settings, store, storage = new_store()
    kept_id, lost_id = (store.datasets.add(LARGE_TABLE)["id"] for _ in range(2))
    shutil.rmtree(next(storage.glob(f"{lost_id}*")))
    env = {"REGFIT_REDIS_URL": settings.redis_url, "REGFIT_STORAGE_URL": settings.storage_url}
    result = run_regfit("backup", "-", env=env)
    assert f"dataset {lost_id} is missing".encode() in result.stderr
    assert result.returncode == 1

    target_url = new_store()[0].redis_url
    middle = len(result.stdout) // 2
    for damaged in (
        result.stdout[:middle],
        result.stdout[:middle] + b"12345" + result.stdout[middle + 5 :],
    ):
        rejected = run_regfit("restore", "-", env={"REGFIT_REDIS_URL": target_url}, input=damaged)
        assert b"incomplete or damaged" in rejected.stderr

    restore_backup(Settings(redis_url=target_url), io.BytesIO(result.stdout))
    with closing(Store(Settings(redis_url=target_url))) as target:
        assert target.datasets.load(kept_id).row_count == LARGE_TABLE.row_count
        with pytest.raises(NotFound, match="REGFIT_STORAGE_URL"):
            target.datasets.load(lost_id)
