"""Large tables as request bodies, and the files that they become."""

import io
import subprocess
from pathlib import Path

import httpx
import numpy as np
import polars as pl
import pytest

from tests.support.commands import REGFIT
from tests.support.stack import Env, get_clean_environment

LINE = {"x": [1, 2, 3], "y": [3, 5, 7], "kind": "linear", "lambda": 0}


def create_arrow_file(row_count: int = 100_000, **columns: pl.Expr) -> bytes:
    """y = 1 + 2x, at 16 stored bytes a row."""
    x = np.random.default_rng(0).normal(size=row_count)
    output = io.BytesIO()
    pl.DataFrame({"x": x, "y": 1 + 2 * x}).with_columns(**columns).write_ipc(output)
    return output.getvalue()


def upload_dataset(http: httpx.Client, content: bytes) -> str:
    response = http.post("/v1/datasets", content=content)
    assert response.status_code == 201, response.text
    return response.json()["id"]


def run_fit(http: httpx.Client, **body: object) -> dict:
    response = http.post("/v1/jobs", json=body, headers={"Prefer": "wait=60"})
    assert response.status_code == 200, response.text
    return response.json()


def fit_dataset(http: httpx.Client, dataset_id: str) -> dict:
    body = {"dataset": dataset_id, "target": "y", "features": ["x"], "kind": "linear", "lambda": 0}
    return run_fit(http, **body)


def assert_dataset_is_intact(http: httpx.Client, dataset_id: str) -> None:
    job = fit_dataset(http, dataset_id)
    assert job["status"] == "succeeded", job["error"]
    assert job["model"]["theta"] == pytest.approx([1, 2])


def list_dataset_ids(directory: Path) -> list[str]:
    """The id of the dataset of each entry in a storage directory."""
    return sorted(path.name.partition("-")[0] for path in directory.iterdir())


def run_regfit(
    *arguments: object, env: Env | None = None, **options
) -> subprocess.CompletedProcess:
    return subprocess.run(
        [REGFIT, *map(str, arguments)],
        env={**get_clean_environment(), **(env or {})},
        capture_output=True,
        timeout=90,
        **options,
    )
