"""Clients that are generated from /openapi.json fit, poll and score with types."""

import importlib
import io
import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

# The generator has no type for an image. Its `sync_detailed` returns the bytes.
UNTYPED_RESPONSES = {
    "GET /v1/models/{ref}/plots/{name}.{extension}",
    "GET /v1/jobs/{job_id}/plots/compare.{extension}",
}


def run_command(directory, *command):
    run = subprocess.run(command, cwd=directory, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr
    return run.stdout + run.stderr


def test_openapi_python_client(stack, tmp_path, monkeypatch):
    (tmp_path / "openapi.json").write_bytes(stack.http.get("/openapi.json").content)
    (tmp_path / "config.json").write_text('{"post_hooks": []}')
    output = run_command(
        tmp_path,
        *(sys.executable, "-m", "openapi_python_client", "generate", "--path", "openapi.json"),
        *("--meta", "none", "--output-path", "generated", "--config", "config.json"),
    )
    assert output.count("WARNING") == len(UNTYPED_RESPONSES), output
    assert set(re.findall(r"WARNING parsing (\S+ \S+)", output)) == UNTYPED_RESPONSES
    monkeypatch.syspath_prepend(tmp_path)
    package, models, types = (
        importlib.import_module(f"generated{name}") for name in ("", ".models", ".types")
    )

    with package.Client(stack.url, raise_on_unexpected_status=True) as client:

        def call(operation, *arguments, **options):
            module = importlib.import_module(f"generated.api.{operation}")
            return module.sync(*arguments, client=client, **options)

        def fit_model(**fields):
            job = call("jobs.submit_job", body=models.FitRequest(**fields))
            while job.status in ("queued", "running"):
                job = call("jobs.get_job", job.id, wait=10)
            assert isinstance(job.model, models.Model)
            return job.model

        kinds = models.FitRequestKind
        file = types.File(io.BytesIO(b"a,y\n1,3\n2,5\n3,7\n"))
        dataset = call("datasets.upload_dataset", body=file)
        line = fit_model(kind=kinds.LINEAR, dataset=dataset.id, target="y", lambda_=0)
        classes = fit_model(kind=kinds.LOGISTIC, x=[*range(9)], y=[*"aaabbbccc"], lambda_=0.1)
        for x in ([5], [[5]], {"a": [5]}, [{"a": 5}]):
            body = models.PredictRequest.from_dict({"x": x})
            assert call("scoring.predict_rows", line.id, body=body).predictions == pytest.approx(
                [11]
            )
        scores = call("scoring.predict_rows", classes.id, body=models.PredictRequest(x=[0, 8]))
        problem = call("scoring.predict_rows", line.id, body=models.PredictRequest(x=[[1, 2]]))
        tensor = {"name": "x", "shape": [1, 1], "datatype": "FP64", "data": [5]}
        body = models.InferRequest.from_dict({"inputs": [tensor]})
        inference = call("protocol.model_infer", line.id, body=body)

    assert isinstance(scores, models.Predictions)
    assert (scores.predictions, len(scores.probabilities[0])) == (["a", "c"], 3)
    assert (type(problem), problem.code) == (models.Problem, "wrong_width")
    assert inference.outputs[0].data == pytest.approx([11])


@pytest.mark.skipif(not shutil.which("npm"), reason="Node.js and npm are not on the PATH")
def test_openapi_typescript(stack, tmp_path):
    shutil.copytree(Path(__file__).with_name("typescript"), tmp_path, dirs_exist_ok=True)
    (tmp_path / "openapi.json").write_bytes(stack.http.get("/openapi.json").content)
    run_command(tmp_path, "npm", "install", "--prefer-offline", "--ignore-scripts", "--no-audit")
    run_command(tmp_path, "node_modules/.bin/openapi-typescript", "openapi.json", "-o", "api.d.ts")
    options = (
        "--strict",
        "--noEmit",
        "--skipLibCheck",
        "--target",
        "esnext",
        "--module",
        "nodenext",
    )
    run_command(tmp_path, "node_modules/.bin/tsc", *options, "program.ts")

    result = json.loads(run_command(tmp_path, "node", "program.ts", stack.url))

    assert result == {"prediction": pytest.approx(11), "code": "wrong_width"}
