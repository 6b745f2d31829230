"""What commit 1dea0d3 stored and exported opens on this release's API and worker."""

import json

import pytest
import redis

from tests.core.store.format_fixture import restore_store
from tests.core.store.release_fixture import FITS, POLICIES, RELEASES
from tests.support.stack import Stack

RELEASE = json.loads((RELEASES / "1dea0d3.json").read_text("utf-8"))

# The Celery message of the queued job, as that release wrote it.
RELEASED_MESSAGE = {
    "body": "W1tdLHt9LHt9XQ==",
    "content-type": "application/json",
    "content-encoding": "utf-8",
    "headers": {"lang": "py", "task": "regfit.fit_next", "id": "5f1c"},
    "properties": {
        "body_encoding": "base64",
        "delivery_tag": "5f1c",
        "delivery_info": {"exchange": "", "routing_key": "regfit:tasks"},
    },
}


@pytest.fixture(scope="module")
def upgraded_stack(tmp_path_factory):
    with Stack(tmp_path_factory.mktemp("upgraded")) as stack:
        stack.start_redis()
        with redis.from_url(stack.redis_url) as redis_client:
            restore_store(redis_client, RELEASE["store"])
            redis_client.lpush("regfit:tasks", json.dumps(RELEASED_MESSAGE))
        stack.start_worker()
        stack.start_api()
        yield stack


def assert_scores_as_released(stack, ref, name):
    scores = stack.http.post(f"/v1/models/{ref}/predict", content=POLICIES).json()
    expected = RELEASE["scores"][name]
    field = "probabilities" if "classes" in expected else "predictions"
    assert scores[field] == pytest.approx(expected[field], rel=1e-9)
    assert scores["warnings"] == expected["warnings"]


@pytest.mark.parametrize("name", FITS)
def test_a_stored_model_is_unchanged_and_scores_as_it_did(upgraded_stack, name):
    assert (
        upgraded_stack.http.get(f"/v1/models/{name}@1").json() == RELEASE["exports"][name]["model"]
    )
    assert_scores_as_released(upgraded_stack, f"{name}@1", name)


@pytest.mark.parametrize("name", FITS)
def test_an_export_is_imported_and_scores_as_it_did(upgraded_stack, name):
    imported = upgraded_stack.http.post(
        "/v1/models", json=RELEASE["exports"][name]
    ).raise_for_status()
    assert_scores_as_released(upgraded_stack, imported.json()["id"], name)


def test_an_alias_points_to_the_same_version(upgraded_stack):
    name = upgraded_stack.http.get("/v1/models/born/aliases").json()
    assert (name["aliases"], name["latest"]) == ({"prod": 1}, 2)
    assert_scores_as_released(upgraded_stack, "born", "born")


def test_a_queued_job_runs(upgraded_stack):
    model = upgraded_stack.wait_for_job(RELEASE["queued_job_id"])["model"]
    assert model["version"] == 2
    levels = {
        json.loads(line)["level"]
        for line in upgraded_stack.read_log(upgraded_stack.worker).splitlines()
    }
    assert levels == {"info"}
    assert model["theta"] == pytest.approx(RELEASE["exports"]["numbers"]["model"]["theta"])


def test_a_dataset_is_unchanged_and_can_be_fitted_and_evaluated(upgraded_stack):
    dataset = RELEASE["dataset"]
    assert upgraded_stack.http.get(f"/v1/datasets/{dataset['id']}").json() == dataset
    released = RELEASE["exports"]["born"]["model"]
    job = upgraded_stack.fit(dataset=dataset["id"], **FITS["born"])
    assert job["model"]["theta"] == pytest.approx(released["theta"])
    evaluation = upgraded_stack.http.post(
        "/v1/models/born/evaluate", json={"dataset": dataset["id"]}
    )
    assert evaluation.json()["metrics"] == pytest.approx(released["metrics"]["train"])
