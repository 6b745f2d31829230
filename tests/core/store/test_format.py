import pytest

from regfit_core.errors import StartupError, StoreUnavailable
from regfit_core.model.scoring import score_table
from regfit_core.plots.catalog import build_plot, list_available_plots
from regfit_core.preparation.scoring_input import read_scoring_json
from regfit_core.specs.job_types import FIT
from regfit_core.store.keys import FORMAT, Key
from regfit_core.writers.tables import to_list
from tests.core.store.format_fixture import FIXTURES, KEY, LONG_COLUMN, restore_fixture
from tests.core.store.support import (
    SMALL_TABLE,
    delete_everything,
    list_leaked_state,
    run_queued_job,
    submit_fit,
)


@pytest.mark.parametrize("number", range(1, FORMAT + 1))
def test_a_store_of_every_format_so_far_opens_and_works(store, redis_client, number):
    restore_fixture(redis_client, FIXTURES / f"{number}.json")
    store.check()

    model = store.models.load(store.names.resolve("line"))
    scores = score_table(model, read_scoring_json([10], model.formats), interval=0.95).document()
    assert scores["predictions"][0] == pytest.approx(8.6)
    assert scores["upper"][0] == pytest.approx(8.6 + 3.182446305 * (1.2 * 6.1) ** 0.5)
    plot_data = store.models.get_plot_data(model.id)
    plots = {
        name: build_plot(model, plot_data, name) for name in list_available_plots(model, plot_data)
    }
    assert len(plots["curve"]["points"]) == 5

    dataset, *_ = store.datasets.list_page()["items"]
    assert store.datasets.load(dataset["id"]).columns[1].levels == ("a", "b")
    statuses = [job["status"] for job in store.jobs.list_page()["items"]]
    assert {job["type"] for job in store.jobs.list_page()["items"]} == {"fit"}
    assert statuses == ["queued", "failed", "succeeded", "succeeded"]

    run_queued_job(store)
    assert store.jobs.replay(KEY)["model"]["version"] == 3
    job_id = submit_fit(store, dataset["id"], features=["x1"])["id"]
    run_queued_job(store)
    assert store.jobs.get(job_id)["model"]["theta"] == pytest.approx([0.6, 0.8])
    delete_everything(store)
    assert list_leaked_state(redis_client) == []


@pytest.mark.parametrize("number", range(2, FORMAT + 1))
def test_a_column_that_was_stored_as_short_integers_opens(store, redis_client, number):
    restore_fixture(redis_client, FIXTURES / f"{number}.json")
    dataset = store.datasets.list_page()["items"][-1]
    assert dataset["bytes"] == len(LONG_COLUMN)
    assert to_list(store.datasets.load(dataset["id"]).columns[0]) == LONG_COLUMN


def test_the_first_write_marks_the_format(store, redis_client):
    store.check()
    assert redis_client.keys() == []
    submit_fit(store)
    assert int(redis_client.get(Key.FORMAT)) == FORMAT


def test_a_write_to_an_older_store_locks_out_the_release_that_would_misread_it(store, redis_client):
    restore_fixture(redis_client, FIXTURES / "1.json")
    store.datasets.add(SMALL_TABLE)
    assert int(redis_client.get(Key.FORMAT)) == FORMAT


def test_a_store_from_a_newer_release_is_rejected_untouched(store, redis_client):
    job_id = submit_fit(store)["id"]
    redis_client.set(Key.FORMAT, FORMAT + 1)
    changes = redis_client.info()["rdb_changes_since_last_save"]

    with pytest.raises(StartupError, match=f"format {FORMAT + 1}.*Upgrade regfit"):
        store.check()
    for call in (
        lambda: submit_fit(store),
        lambda: store.datasets.add(SMALL_TABLE),
        lambda: store.jobs.cancel(job_id),
        lambda: store.leases.claim_job(FIT, "token"),
        lambda: store.leases.run_maintenance("worker", []),
    ):
        with pytest.raises(StoreUnavailable, match="newer regfit"):
            call()
    assert redis_client.info()["rdb_changes_since_last_save"] == changes
