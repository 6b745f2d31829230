"""Once a change of a name is acknowledged, no API process scores with the earlier model."""

from contextlib import contextmanager

import pytest

from regfit_core.store.changes import SUBSCRIBER_TIMEOUT_S
from tests.support.stack import find_free_port
from tests.support.waiting import wait_until
from tests.system.faults.fault_proxy import FaultProxy
from tests.system.faults.fault_stack import (
    QUICK_FIT,
    FaultStack,
    assert_duration_below,
    freeze_process,
)


class ApiPair:
    """Changes go through the stack's API, and scores through a second one."""

    def __init__(self, stack, environment=None):
        self.stack, first, port = stack, stack.api, find_free_port()
        self.second = stack.start_api({"REGFIT_PORT": str(port), **(environment or {})})
        self._url, stack.api = f"http://127.0.0.1:{port}", first

    def publish_versions(self, name, count):
        return [self.stack.fit(**QUICK_FIT, name=name)["model_id"] for _ in range(count)]

    def move_alias(self, name, version):
        return self.stack.http.put(f"/v1/models/{name}/aliases/prod", json={"version": version})

    def get_scoring_id(self, ref):
        """The model's id, or the status of an error."""
        response = self.stack.http.post(f"{self._url}/v1/models/{ref}/predict", json={"x": [1]})
        return response.json()["model_id"] if response.is_success else response.status_code


@pytest.fixture(scope="module")
def apis(tmp_path_factory):
    with FaultStack(tmp_path_factory.mktemp("rollbacks"), {"REGFIT_WORKERS": "1"}) as stack:
        pair = ApiPair(stack.start())
        yield pair


@pytest.fixture
def name(apis, request):
    wait_until(lambda: apis.get_scoring_id("absent") == 404)
    wait_until(lambda: apis.stack.http.get("/readyz").is_success)
    return f"name-{abs(hash(request.node.name))}"


@pytest.mark.parametrize("change", ["move", "remove", "fit", "import", "delete"])
def test_a_change_holds_if_redis_freezes_the_next_moment(apis, name, change):
    http, ids = apis.stack.http, apis.publish_versions(name, 2)
    (unmoved,) = apis.publish_versions(f"{name}-unmoved", 1)
    if change in ("move", "remove"):
        apis.move_alias(name, 1).raise_for_status()
    earlier = apis.get_scoring_id(name)
    assert [apis.get_scoring_id(ref) for ref in (f"{name}-unmoved", ids[0])] == [unmoved, ids[0]]

    expected = ids[1]
    if change == "move":
        apis.move_alias(name, 2).raise_for_status()
    elif change == "remove":
        http.delete(f"/v1/models/{name}/aliases/prod").raise_for_status()
    elif change == "fit":
        (expected,) = apis.publish_versions(name, 1)
    elif change == "import":
        export = http.get(f"/v1/models/{name}/export").content
        expected = http.post(f"/v1/models?name={name}", content=export).json()["id"]
    else:
        expected = ids[0]
        http.delete(f"/v1/models/{name}@2").raise_for_status()

    with freeze_process(apis.stack.redis):
        assert apis.get_scoring_id(name) == expected != earlier
        assert apis.get_scoring_id(f"{name}-unmoved") == unmoved
        assert apis.get_scoring_id(ids[0]) == ids[0]
        assert apis.get_scoring_id(ids[1]) == (503 if change == "delete" else ids[1])


def test_a_process_that_was_paused_during_a_move_answers_503_until_redis_is_back(apis, name):
    first, second = apis.publish_versions(name, 2)
    assert apis.get_scoring_id(name) == second
    with freeze_process(apis.second), assert_duration_below(SUBSCRIBER_TIMEOUT_S + 2):
        apis.move_alias(name, 1).raise_for_status()
        apis.stack.kill(apis.stack.redis)

    assert [apis.get_scoring_id(ref) for ref in (name, second)] == [503, second]
    apis.stack.start_redis()
    assert apis.get_scoring_id(name) == first


@pytest.mark.parametrize("is_former_frozen", [False, True], ids=["demoted", "frozen"])
def test_a_move_holds_after_a_failover_that_leaves_connections_on_the_former_primary(
    apis, name, is_former_frozen
):
    stack, (first, second) = apis.stack, apis.publish_versions(name, 2)
    log_size = len(stack.read_log(stack.api))
    for _ in range(3):
        assert apis.get_scoring_id(name) == second
    stack.fail_over(stack.start_replica(), is_former_frozen)

    wait_until(lambda: apis.move_alias(name, 1).is_success)
    assert {apis.get_scoring_id(name) for _ in range(10)} == {first}
    # Large enough to be read in chunks, which the former primary does not have.
    csv = "x,y\n" + "".join(f"{index / 7},{index % 13}\n" for index in range(20_000))
    dataset = wait_until(lambda: stack.http.post("/v1/datasets", content=csv).json().get("id"), 3)
    for _ in range(4):
        assert stack.fit(kind="linear", dataset=dataset, target="y")["status"] == "succeeded"
    assert stack.read_log(stack.api)[log_size:].count("Publishing a task failed") <= 1


def test_a_move_that_no_replica_has_received_is_not_acknowledged(apis, name):
    apis.publish_versions(name, 2)
    replica = apis.stack.start_replica()
    assert apis.move_alias(name, 2).status_code == 200
    with freeze_process(replica.process):
        response = apis.move_alias(name, 1)
    apis.stack.kill(replica.process)
    assert (response.status_code, response.json()["code"]) == (503, "not_replicated")


def test_a_stopped_api_does_not_delay_the_next_move(apis, name):
    other = ApiPair(apis.stack)
    (model_id,) = other.publish_versions(name, 1)
    assert other.get_scoring_id(name) == model_id
    other.second.terminate()
    other.second.wait()

    with assert_duration_below(SUBSCRIBER_TIMEOUT_S / 2):
        apis.move_alias(name, 1).raise_for_status()


@contextmanager
def start_proxied_api(stack, environment):
    with FaultProxy(stack.redis_socket) as proxy:
        pair = ApiPair(stack, {"REGFIT_REDIS_URL": proxy.url, **environment})
        try:
            yield pair, proxy
        finally:
            pair.second.terminate()
            pair.second.wait()


def test_a_partitioned_process_on_the_same_host_is_fenced(apis, name):
    with start_proxied_api(apis.stack, {}) as (pair, proxy):
        first, second = pair.publish_versions(name, 2)
        assert pair.get_scoring_id(name) == second
        proxy.is_partitioned = True
        assert pair.get_scoring_id(name) == second

        pair.move_alias(name, 1).raise_for_status()

        assert [pair.get_scoring_id(ref) for ref in (name, second)] == [503, second]
        proxy.is_partitioned = False
        assert pair.get_scoring_id(name) == first
        pair.move_alias(name, 2).raise_for_status()
        assert pair.get_scoring_id(name) == second


def test_a_move_is_not_acknowledged_until_a_partitioned_hosts_lease_expires(apis, name, tmp_path):
    environment = {"TMPDIR": str(tmp_path), "REGFIT_NAME_LEASE_S": "8"}
    with start_proxied_api(apis.stack, environment) as (pair, proxy):
        first, second = pair.publish_versions(name, 2)
        assert pair.get_scoring_id(name) == second
        proxy.is_partitioned = True

        response = pair.move_alias(name, 1)

        assert (response.status_code, response.json()["code"]) == (503, "not_confirmed")
        assert [each.get_scoring_id(name) for each in (apis, pair)] == [first, second]
        wait_until(lambda: pair.move_alias(name, 1).is_success, 10)
        assert [pair.get_scoring_id(ref) for ref in (name, second)] == [503, second]
