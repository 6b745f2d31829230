"""The OpenAPI document is served offline, and every response conforms to it."""

import re
import subprocess
import sys

import schemathesis

from tests.service.http_helpers import import_model

CHECKS = (
    "not_a_server_error,status_code_conformance,content_type_conformance,"
    "response_schema_conformance"
)
OPERATION_IDS = """
submit_job submit_job_on_file list_jobs get_job cancel_job delete_job predict_rows evaluate_model
list_models add_model get_model delete_model export list_names list_aliases set_alias remove_alias
list_plots get_plot draw_plot compare_candidates upload_dataset list_datasets get_dataset
delete_dataset server_metadata server_live server_ready model_metadata model_metadata_at_version
model_ready model_ready_at_version model_infer model_infer_at_version healthz readyz metrics
"""
# Most generated references would only find a 404.
CONFIG = """
[dictionaries.models]
values = ["linear", "binary", "multiclass"]
[dictionaries.names]
values = ["linear", "binary", "multiclass", "cost", "surface", "boundary"]
[dictionaries.versions]
values = ["1"]
[dictionaries.jobs]
values = ["JOB"]
[dictionaries.datasets]
values = ["DATASET"]
[parameters]
"path.version" = { dictionary = "versions", probability = 0.9 }
"path.job_id" = { dictionary = "jobs", probability = 0.9 }
"path.dataset_id" = { dictionary = "datasets", probability = 0.9 }
"path.ref" = { dictionary = "models", probability = 0.9 }
"path.name" = { dictionary = "names", probability = 0.9 }
"""


def test_docs_load_everything_from_this_server(stack):
    page = stack.http.get("/docs")
    addresses = re.findall(r'(?:src|href)="([^"]+)"', page.text)

    assert len(addresses) > 2
    assert all(a.startswith("/docs/") and stack.http.get(a).is_success for a in addresses)
    assert '"validatorUrl": null' in page.text


def test_released_operation_ids_are_stable(stack):
    paths = stack.http.get("/openapi.json").json()["paths"].values()

    ids = {item[key]["operationId"] for item in paths for key in item.keys() - {"parameters"}}

    assert ids >= set(OPERATION_IDS.split())


def test_an_exclusive_bound_is_described_as_one(stack):
    fit = stack.http.get("/openapi.json").json()["components"]["schemas"]["FitRequest"]

    assert fit["properties"]["tolerance"]["exclusiveMinimum"] == 0
    assert "minimum" not in fit["properties"]["tolerance"]


def test_responses_about_real_fits_match_their_description(
    stack, linear_model, binary_model, multiclass_model
):
    schema = schemathesis.openapi.from_url(f"{stack.url}/openapi.json")
    csv = "a,b,c\n1,x,2020-01-01\n2,,2020-01-02\n"
    stack.http.post("/v1/datasets", content=csv).raise_for_status()
    job = stack.fit(kind="logistic", x=[1, 2, 3, 4], y=[0, 0, 1, 1], lambda_=[0, 1])
    failed = stack.fit(kind="logistic", x=[1, 2, 3, 4], y=[0, 0, 1, 1], lambda_=0)

    def check(method, path, body=None, **variables):
        response = stack.http.request(method, path.format(**variables), json=body)
        schema[path][method].validate_response(response.raise_for_status())

    for path in ("/v1/jobs", "/v1/models", "/v1/datasets", "/v1/names"):
        check("GET", path)
    for each in (job, failed):
        check("GET", "/v1/jobs/{job_id}", job_id=each["id"])
    for model, row, y in (
        (linear_model, [1, None], 3),
        (binary_model, [0, 0], "inside"),
        (multiclass_model, [1, "red"], 7),
    ):
        check("POST", "/v1/models/{ref}/predict", {"x": [row]}, ref=model["id"])
        check("POST", "/v1/models/{ref}/evaluate", {"x": [row], "y": [y]}, ref=model["id"])
        check("GET", "/v1/models/{ref}/export", ref=model["id"])
        x = {"name": "x", "shape": [1, 2], "datatype": "FP64", "data": row}
        check("POST", "/v2/models/{name}/infer", {"inputs": [x]}, name=model["id"])


def test_generated_requests_get_no_500_and_nothing_undescribed(
    stack, new_stack, linear_model, binary_model, multiclass_model
):
    private_stack = new_stack({"REGFIT_MAX_WAIT_S": "1", "REGFIT_MAX_PLOT_POINTS": "20"})
    private_stack.start_redis()
    private_stack.start_api()
    for name, model in {
        "linear": linear_model,
        "binary": binary_model,
        "multiclass": multiclass_model,
    }.items():
        import_model(
            private_stack, stack.http.get(f"/v1/models/{model['id']}/export").content, name
        )
    dataset = private_stack.http.post("/v1/datasets", content="a,b\n1,2\n2,5\n3,7\n").json()["id"]
    fit = {"kind": "linear", "dataset": dataset, "target": "b"}
    job = private_stack.http.post("/v1/jobs", json=fit).json()["id"]
    config = CONFIG.replace("JOB", job).replace("DATASET", dataset)
    (private_stack.directory / "schemathesis.toml").write_text(config)

    run = subprocess.run(
        [
            *(sys.executable, "-m", "schemathesis.cli", "run", f"{private_stack.url}/openapi.json"),
            *("--checks", CHECKS, "--phases", "examples,fuzzing", "--mode", "all"),
            *("--seed", "1", "--max-examples", "12", "--generation-database", "none"),
        ],
        cwd=private_stack.directory,
        capture_output=True,
        text=True,
    )

    assert run.returncode == 0, run.stdout + run.stderr
