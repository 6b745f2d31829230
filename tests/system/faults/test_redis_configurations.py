"""Redis as operators provide it: other servers, ACLs, unsafe settings and error replies."""

import subprocess
import sys
from contextlib import closing

import pytest

from regfit_core.errors import StartupError, StoreUnavailable
from regfit_core.settings import Settings
from regfit_core.store import Store
from tests.support.programs import require_program
from tests.support.stack import find_free_port, get_redis_binary
from tests.support.waiting import wait_until
from tests.system.faults.callback_receiver import CallbackReceiver
from tests.system.faults.fault_stack import QUICK_FIT, SLOW_FIT, FaultStack

RESTRICTED_USER = ("regfit", "on", ">sesame", "~regfit:*", "+@all", "-@dangerous")


@pytest.fixture
def bare_stack(tmp_path_factory):
    with FaultStack(tmp_path_factory.mktemp("bare")) as stack:
        yield stack


def check_store(url, **settings):
    with closing(Store(Settings(redis_url=url, **settings))) as store:
        store.check()


def add_restricted_user(stack, *rules):
    stack.redis_client.execute_command("ACL", "SETUSER", *RESTRICTED_USER, *rules)
    return stack.redis_url.replace("unix://", "unix://regfit:sesame@")


@pytest.mark.parametrize("variable", [None, "REGFIT_TEST_REDIS_7", "REGFIT_TEST_VALKEY"])
def test_each_server_works_under_a_restricted_acl_and_through_a_failover(
    bare_stack, monkeypatch, variable
):
    if variable:
        binary = require_program(variable)
        monkeypatch.setattr("tests.support.stack.get_redis_binary", lambda: binary)
    stack, http = bare_stack, bare_stack.http
    stack.start_redis("--user", *RESTRICTED_USER)
    with CallbackReceiver() as receiver:
        stack.env |= receiver.env | {"REGFIT_REDIS_URL": add_restricted_user(stack)}
        stack.start_worker()
        stack.start_api()
        first = stack.fit(**QUICK_FIT, name="line", callback_url=receiver.root)
        wait_until(lambda: receiver.deliveries[first["id"]])
    assert http.post("/v1/models/line/predict", json={"x": [1]}).json()["model_id"]
    assert "broker lost" not in stack.read_log(stack.worker)

    stack.fail_over(stack.start_replica("--user", *RESTRICTED_USER))
    wait_until(lambda: http.get("/readyz").is_success)
    assert stack.fit(**SLOW_FIT | {"max_iterations": 10})["status"] == "succeeded"
    assert stack.fit(**QUICK_FIT, name="line")["model"]["version"] == 2
    http.put("/v1/models/line/aliases/prod", json={"version": 1}).raise_for_status()
    stack.kill(stack.redis)
    scores = http.post("/v1/models/line/predict", json={"x": [1]}).json()
    assert scores["model_id"] == first["model_id"]


@pytest.mark.parametrize(
    ("name", "value", "expected_line", "is_visible_in_info"),
    [
        ("appendfsync", "everysec", "appendfsync always", False),
        ("no-appendfsync-on-rewrite", "yes", "no-appendfsync-on-rewrite no", False),
        ("appendonly", "no", "appendonly yes", True),
        ("maxmemory-policy", "allkeys-lru", "maxmemory-policy noeviction", True),
    ],
)
def test_a_volatile_redis_is_refused_unless_allowed(
    bare_stack, name, value, expected_line, is_visible_in_info
):
    bare_stack.start_redis(f"--{name}", value)
    with pytest.raises(StartupError, match=f"`{expected_line}`.*REGFIT_ALLOW_VOLATILE_REDIS"):
        check_store(bare_stack.redis_url)
    check_store(bare_stack.redis_url, allow_volatile_redis=True)

    url_without_config = add_restricted_user(bare_stack, "+info")
    if is_visible_in_info:
        with pytest.raises(StartupError, match=expected_line):
            check_store(url_without_config)
    else:
        check_store(url_without_config)


@pytest.mark.parametrize(
    ("problem", "expected"),
    [
        ("volatile", "appendfsync always"),
        ("database", "DB index is out of range"),
        ("acl", "evalsha"),
        ("cluster", "cluster mode"),
        ("sentinel", "sentinel mode"),
    ],
)
def test_an_unusable_server_stops_each_role_with_one_line(bare_stack, problem, expected):
    stack, url, port = bare_stack, bare_stack.redis_url, find_free_port()
    if problem == "sentinel":
        (stack.directory / "sentinel.conf").write_text(f"bind 127.0.0.1\nport {port}\n")
        command = [get_redis_binary(), "sentinel.conf", "--sentinel"]
        sentinel = stack.spawn("sentinel", command, {"LC_ALL": "C"})
        wait_until(lambda: "Sentinel ID" in stack.read_log(sentinel))
        url = f"redis://127.0.0.1:{port}"
    elif problem == "cluster":
        ports = "--port", str(port), "--cluster-port", str(find_free_port())
        stack.start_redis("--cluster-enabled", "yes", "--bind", "127.0.0.1", *ports)
    else:
        stack.start_redis("--appendfsync", "everysec" if problem == "volatile" else "always")
        url += "?db=99" if problem == "database" else ""
        url = add_restricted_user(stack, "+config", "-@scripting") if problem == "acl" else url

    env = stack.env | {"REGFIT_REDIS_URL": url}
    for module in ("regfit_service", "regfit_worker"):
        command = [sys.executable, "-P", "-m", module]
        result = subprocess.run(command, env=env, capture_output=True, text=True, timeout=60)
        (line,) = result.stderr.splitlines()
        assert (result.returncode, expected in line) == (2, True), line


@pytest.mark.parametrize("code", ["MASTERDOWN", "READONLY", "NOREPLICAS", "MISCONF", "BUSY"])
def test_an_error_reply_is_an_outage_also_inside_a_pipeline(fault_stack, code):
    stack, store, http = fault_stack, fault_stack.store, fault_stack.http
    model_id = stack.fit(**QUICK_FIT, name="line")["model_id"]
    predict = {"url": "/v1/models/line/predict", "json": {"x": [1]}}
    http.post(**predict).raise_for_status()
    job_id = stack.start_job(SLOW_FIT)

    with stack.reject_commands(code):
        with pytest.raises(StoreUnavailable) as error, store.connection.use_client() as client:
            client.pipeline(transaction=False).set("regfit:none", 1).execute()
        assert error.value.__cause__.status_code == code
        assert http.post("/v1/jobs", json=QUICK_FIT).status_code == 503
        assert http.get("/readyz").status_code == 503
        assert http.post(**predict).json()["model_id"] == model_id
        child = stack.get_job_process(job_id)
        wait_until(lambda: child.cpu_percent(0.3) < 20)

    job = stack.wait_for_job(job_id)
    assert (job["status"], job["attempts"]) == ("succeeded", 1)
