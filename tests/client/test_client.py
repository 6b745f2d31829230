import io
import signal
import threading
from pathlib import Path

import numpy as np
import pytest

from regfit import Client, Model, RegfitWarning, connection, errors
from regfit.data.upload import ARROW_MEDIA_TYPE
from regfit_core.identifiers import generate_id
from regfit_core.samples import SAMPLES_DIRECTORY
from tests.client.proxy import start_proxy
from tests.support.stack import find_free_port
from tests.support.waiting import wait_until

LINE = {"x": [1, 2, 3, 4], "y": [3, 5, 7, 9], "kind": "linear", "lambda_": 0}
CHURN = {
    "x": SAMPLES_DIRECTORY / "churn.csv",
    "target": "churned",
    "exclude": ["id"],
    "kind": "logistic",
}


@pytest.fixture
def proxy(stack):
    with start_proxy(stack.http) as proxy:
        yield proxy


def test_a_small_fit_is_one_request_and_large_data_goes_in_binary(proxy):
    client = Client(proxy.url)
    x = np.random.default_rng(0).normal(size=(30_000, 2))
    client.fit(**LINE)
    assert proxy.requests == [("POST /v1/jobs", "application/json")]

    model = client.fit(x, x @ [2, 3], kind="linear", lambda_=0)

    assert model.predict(x) == pytest.approx(x @ [2, 3])
    assert proxy.requests[1] == ("POST /v1/datasets", ARROW_MEDIA_TYPE)
    assert proxy.requests[-1] == (f"POST /v1/models/{model.id}/predict", ARROW_MEDIA_TYPE)


@pytest.mark.parametrize("dropped_request", ["POST /v1/jobs", "POST /v1/datasets"])
def test_a_dropped_response_is_retried_without_creating_a_second_job(proxy, dropped_request):
    client, name = Client(proxy.url), f"once-{generate_id()}"
    proxy.drop_next_response_to = dropped_request

    model = client.fit(**CHURN, lambda_=1, name=name)

    assert [call for call, _ in proxy.requests].count(dropped_request) == 2
    assert [item["id"] for item in client.models.list(name)] == [model.id]
    assert sum(job["name"] == name for job in client.jobs.list(10)) == 1


def test_a_non_idempotent_request_is_not_retried(proxy):
    proxy.drop_next_response_to = "POST /v1/datasets"
    with pytest.raises(errors.ServerUnreachable, match="Lost the connection"):
        Client(proxy.url).connection.post("/v1/datasets", {"x": [1, 2]})
    assert len(proxy.requests) == 1


def test_the_upload_of_a_rejected_fit_is_deleted(proxy):
    with pytest.raises(errors.InvalidInput, match='Did you mean "churned"'):
        Client(proxy.url).fit(**CHURN | {"target": "churnd"})
    assert proxy.requests[-1][0].startswith("DELETE /v1/datasets/")


def test_the_servers_errors_arrive_as_exceptions_with_its_message(client):
    with pytest.raises(errors.FitFailed, match="λ") as failure:
        client.fit([1, 2, 3, 4], [0, 0, 1, 1], kind="logistic", lambda_=0)
    assert failure.value.code == "separable"
    with pytest.raises(errors.InvalidInput, match="degree"):
        client.fit(**LINE, degree=0)
    with pytest.raises(errors.NotFound, match="absent"):
        client.model("absent")


def test_a_misspelt_keyword_is_rejected_before_any_upload(proxy):
    with pytest.raises(errors.InvalidInput, match=r"'degre'. Did you mean .degree") as error:
        Client(proxy.url).fit(**CHURN, degre=2)
    assert error.value.code == "unknown_field"
    assert proxy.requests == []


@pytest.mark.parametrize("ref", ["..", "", "../jobs", "a?limit=1"])
def test_a_ref_cannot_change_the_request_path(client, ref):
    with pytest.raises((errors.NotFound, errors.InvalidInput)):
        client.models.get(ref)


def test_with_no_server_the_error_says_how_to_start_one():
    with pytest.raises(errors.ServerUnreachable, match="regfit up"):
        Client(f"127.0.0.1:{find_free_port()}").status()


def test_a_local_server_is_not_reached_through_a_proxy(stack, monkeypatch):
    for name in ("http_proxy", "all_proxy"):
        monkeypatch.setenv(name, f"http://127.0.0.1:{find_free_port()}")
    monkeypatch.setenv("no_proxy", "")
    assert Client(f"http://localhost:{stack.port}").status()["ready"]


def test_the_key_comes_from_the_environment_and_the_score_key_can_score(
    client, idle_stack, idle_client, monkeypatch
):
    exported = client.models.export(client.fit(**LINE).id)
    idle_client.models.add(io.BytesIO(exported), name="line")
    with pytest.raises(errors.Unauthorized, match="REGFIT_API_KEY"):
        Client(idle_stack.url).predict("line", [2])

    monkeypatch.setenv("REGFIT_URL", idle_stack.url)
    monkeypatch.setenv("REGFIT_API_KEY", idle_stack.env["REGFIT_SCORE_KEY"])

    assert Client().predict("line", [2]).predictions == pytest.approx([5])


def test_a_job_outlasts_the_http_timeout_and_can_be_cancelled(idle_stack):
    client = Client(idle_stack.url, idle_stack.env["REGFIT_API_KEY"], timeout_s=2, retry_s=0)
    job = client.submit(**LINE)

    with pytest.raises(TimeoutError, match="still queued"):
        job.result(timeout_s=2.5)

    assert client.jobs.get(job.id).cancel().status == "cancelled"
    with pytest.raises(errors.JobCancelled):
        job.result()


def test_ctrl_c_cancels_a_fit_whose_id_has_not_arrived_yet(idle_client):
    def get_job():
        return next(job for job in idle_client.jobs.list(5) if job["name"] == "interrupted")

    def send_sigint():
        wait_until(lambda: any(job["name"] == "interrupted" for job in idle_client.jobs.list(5)))
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Thread(target=send_sigint, daemon=True).start()
    with pytest.raises(KeyboardInterrupt):
        idle_client.fit(**LINE, name="interrupted")
    signal.signal(signal.SIGINT, handler)

    assert get_job()["status"] == "cancelled"


def test_a_list_gives_candidates_and_a_comparison_plot(client):
    job = client.submit(
        SAMPLES_DIRECTORY / "linear.csv",
        target="y",
        kind="linear",
        degree=5,
        lambda_=np.array([0, 1, 10]),
    )

    assert job.result().lambda_ == 1
    assert [candidate["lambda"] for candidate in job.candidates] == [0, 1, 10]
    assert "λ = 10" in job.plot(format="svg")._repr_svg_()


def test_probabilities_have_a_column_for_each_class_whichever_is_positive(client):
    yes, no = (client.fit(**CHURN, lambda_=1, positive=label) for label in ("yes", "no"))
    row = {"months": 2, "monthly_fee": 30, "support_calls": 5, "plan": "basic"}

    assert yes.classes == no.classes == ["no", "yes"]
    assert yes.predict_proba(row)[0, 1] == yes.scores(row).probabilities[0] > 0.5
    assert no.predict_proba(row) == pytest.approx(yes.predict_proba(row))


def test_a_saved_model_scores_the_same_with_no_server(client, tmp_path):
    houses = SAMPLES_DIRECTORY / "houses.csv"
    served = client.fit(
        houses, target="price", exclude=["id", "age"], kind="linear", degree=2, lambda_=0
    )
    served.save(tmp_path / "model.json")

    offline = Model.load(tmp_path / "model.json")

    assert offline.theta.tolist() == served.theta.tolist()
    for rows in (houses, [[100, 3, "hills"]], [[100, 3, "hills"]] * 10_000):
        local, remote = (model.scores(rows, interval=0.9) for model in (offline, served))
        assert local.predictions == pytest.approx(remote.predictions, rel=1e-14)
        assert local.lower == pytest.approx(remote.lower, rel=1e-14)
    (titled := tmp_path / "titled.csv").write_text(f"Sales in May\n\n{Path(houses).read_text()}")
    assert offline.scores(titled).warnings == served.scores(titled).warnings != []
    assert offline.evaluate(houses) == served.evaluate(houses)
    (summed := tmp_path / "summed.csv").write_text(f"{Path(houses).read_text()}Total,9,9,9,,9\n")
    assert offline.evaluate(summed)["metrics"] == served.evaluate(houses)["metrics"]
    with pytest.warns(RegfitWarning, match="moon") as caught:
        offline.predict([[100, 3, "moon"]])
    assert caught[0].filename == __file__
    assert served._repr_png_().startswith(b"\x89PNG")
    assert offline._repr_png_() is None


def test_a_dataset_is_uploaded_once_and_lists_run_over_many_pages(client, monkeypatch):
    monkeypatch.setattr(connection, "PAGE_SIZE", 2)
    dataset = client.datasets.upload({"a": LINE["x"], "b": LINE["y"]})["id"]

    ids = [client.fit(dataset=dataset, target="b", kind="linear", lambda_=i).id for i in range(5)]

    assert [model["id"] for model in client.models.list(limit=5)] == ids[::-1]
    client.datasets.delete(dataset)
    assert dataset not in {item["id"] for item in client.datasets.list()}


def test_a_large_upload_that_is_rejected_early_raises_the_servers_error(idle_stack):
    client = Client(idle_stack.url, "not-the-key", retry_s=0)
    with pytest.raises(errors.Unauthorized):
        client.fit(io.BytesIO(b"1,2\n" * 10_000_000), target="x2", kind="linear")
