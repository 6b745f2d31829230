import json
import threading
from concurrent.futures import ThreadPoolExecutor

from tests.service.http_helpers import (
    API_KEY,
    SCORE_KEY,
    assert_problem,
    create_client,
    fit_model,
    import_model,
)
from tests.support.stack import find_free_port
from tests.support.waiting import wait_until

ROW = {"x": [[1, 2]]}


def get_scoring_model_id(http, ref):
    response = http.post(f"/v1/models/{ref}/predict", json=ROW)
    assert response.status_code == 200, response.text
    return response.json()["model_id"]


def test_each_fit_under_a_name_publishes_its_next_version(stack, name):
    fit = {"kind": "linear", "x": [[1, 0], [2, 5], [3, 1]], "y": [1, 2, 4], "name": name}

    models = [fit_model(stack, **fit, lambda_=1) for _ in range(2)]

    assert [model["version"] for model in models] == [1, 2]
    assert get_scoring_model_id(stack.http, f"{name}@1") == models[0]["id"]
    assert (
        get_scoring_model_id(stack.http, name)
        == get_scoring_model_id(stack.http, f"{name}@latest")
        == models[1]["id"]
    )
    listed = stack.http.get("/v1/models", params={"name": name}).json()["items"]
    assert [model["version"] for model in listed] == [2, 1]


def test_a_bare_name_follows_prod_while_there_is_one(authenticated_stack, model_export, name):
    first, second = (import_model(authenticated_stack, model_export, name)["id"] for _ in range(2))
    aliases = f"/v1/models/{name}/aliases"

    assert (
        authenticated_stack.http.put(f"{aliases}/prod", json={"version": 1}).json()["model_id"]
        == first
    )
    assert get_scoring_model_id(authenticated_stack.http, name) == first
    assert authenticated_stack.http.get(aliases).json()["aliases"] == {"prod": 1}
    assert (
        authenticated_stack.http.get("/v1/names").json()["items"][0]
        == authenticated_stack.http.get(aliases).json()
    )
    assert_problem(
        authenticated_stack.http.delete(f"/v1/models/{name}@1"), 409, expected_text="prod"
    )

    assert authenticated_stack.http.delete(f"{aliases}/prod").status_code == 204
    assert get_scoring_model_id(authenticated_stack.http, name) == second
    assert authenticated_stack.http.delete(f"/v1/models/{name}@1").status_code == 204


def test_an_alias_moves_only_as_asked(authenticated_stack, model_export, name):
    import_model(authenticated_stack, model_export, name)
    url = f"/v1/models/{name}/aliases"

    assert_problem(authenticated_stack.http.put(f"{url}/prod", json={"version": 2}), 404)
    assert_problem(authenticated_stack.http.put(f"{url}/prod", json={"version": True}), 422)
    assert_problem(
        authenticated_stack.http.put(f"{url}/7", json={"version": 1}), 422, "invalid_alias"
    )
    assert_problem(
        authenticated_stack.http.put(f"{url}/prod", json={"version": 1, "expected_version": 5}), 409
    )
    assert authenticated_stack.http.get(url).json()["aliases"] == {}


def test_an_export_imports_elsewhere_with_the_same_parameters(
    stack, authenticated_stack, linear_model, model_export
):
    copy = import_model(authenticated_stack, model_export)

    assert copy["id"] != linear_model["id"]
    assert copy | {"id": linear_model["id"]} == linear_model
    here, there = (
        each.http.post(f"/v1/models/{model['id']}/predict?interval=0.9", json=ROW).json()
        for each, model in ((stack, linear_model), (authenticated_stack, copy))
    )
    assert there | {"model_id": linear_model["id"]} == here


def test_a_damaged_export_is_rejected_by_field(authenticated_stack, model_export):
    damaged = json.loads(model_export)
    damaged["model"]["scaled"]["theta"].pop()

    assert_problem(
        authenticated_stack.http.post("/v1/models", json=damaged), 422, expected_text="scaled.theta"
    )


def test_every_process_follows_an_alias_at_once_and_a_deletion_within_a_second(
    authenticated_stack, model_export, name
):
    """Each scorer has a connection to a pair of processes, and one to a second server."""
    ids = [import_model(authenticated_stack, model_export, name)["id"] for _ in range(30)]
    port = find_free_port()
    first_api, replica = (
        authenticated_stack.api,
        authenticated_stack.start_api({"REGFIT_PORT": str(port), "REGFIT_API_PROCESSES": "1"}),
    )
    authenticated_stack.api = first_api
    urls = [authenticated_stack.url, f"http://127.0.0.1:{port}"]
    acknowledged, done = [1], threading.Event()
    authenticated_stack.http.put(
        f"/v1/models/{name}/aliases/prod", json={"version": 1}
    ).raise_for_status()

    def score_until_done(url):
        seen = set()
        with create_client(authenticated_stack, SCORE_KEY) as http:
            http.base_url = url
            while not done.is_set():
                minimum_version = acknowledged[-1]
                version = ids.index(get_scoring_model_id(http, name)) + 1
                assert version >= minimum_version
                seen.add(version)
        return seen

    with ThreadPoolExecutor(6) as pool, create_client(authenticated_stack, API_KEY) as other_client:
        other_client.base_url = urls[1]
        scorers = [pool.submit(score_until_done, url) for url in urls * 3]
        try:
            for version in range(2, 31):
                moved = authenticated_stack.http.put(
                    f"/v1/models/{name}/aliases/prod", json={"version": version}
                )
                acknowledged.append(moved.json()["version"])
                authenticated_stack.http.delete(
                    f"/v1/models/{name}@{version - 1}"
                ).raise_for_status()
                assert get_scoring_model_id(other_client, name) == ids[version - 1]
        finally:
            done.set()
        assert all(len(scorer.result()) > 1 for scorer in scorers)

        deleted_id = import_model(authenticated_stack, model_export)["id"]
        get_scoring_model_id(other_client, deleted_id)
        authenticated_stack.http.delete(f"/v1/models/{deleted_id}")
        url = f"/v1/models/{deleted_id}/predict"
        wait_until(lambda: other_client.post(url, json=ROW).status_code == 404, 1)
    authenticated_stack.kill(replica)
