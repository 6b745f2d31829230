"""Scoring under wrk, beside MLServer. regfit has its key check, validation and metrics on."""

import io
import json
import shutil
import statistics
import subprocess
from typing import NamedTuple

import numpy as np
import polars as pl

from benchmarks.harness import format_duration, format_ratio, run_stack
from benchmarks.mlserver_baseline import run_mlserver
from benchmarks.samples import generate_arrays

KEY = "a-key-for-the-benchmark"
ROUNDS, SECONDS = 5, 2
ARROW = "application/vnd.apache.arrow.stream"


class Call(NamedTuple):
    url: str
    body: bytes
    headers: dict


def build_json_call(url, body):
    return Call(url, json.dumps(body).encode(), {"Content-Type": "application/json"})


def build_tensor(x, **contents):
    return {"inputs": [{"name": "x", "shape": x.shape, "datatype": "FP64", **contents}]}


def run_wrk(call, connections, directory):
    """Requests a second, and the 99th percentile of their seconds."""
    (directory / "body").write_bytes(call.body)
    (directory / "wrk.lua").write_text(
        'wrk.method = "POST"; wrk.body = io.open("body", "rb"):read("*a")\n'
        "function done(run, latency)\n"
        "  local e = run.errors\n"
        "  print(run.requests / run.duration * 1e6, latency:percentile(99) / 1e6,\n"
        "        e.status + e.connect + e.read + e.write + e.timeout)\n"
        "end"
    )
    headers = call.headers | {"Authorization": f"Bearer {KEY}"}
    options = [f"-H{name}: {value}" for name, value in headers.items()]
    command = ["wrk", "-t1", f"-c{connections}", f"-d{SECONDS}s", "-swrk.lua", *options, call.url]
    output = subprocess.run(command, cwd=directory, capture_output=True, text=True, check=True)
    rate, p99, failures = map(float, output.stdout.splitlines()[-1].split())
    assert not failures, output.stdout
    return rate, p99


def compare_throughput(report, ours, theirs, connections, directory):
    calls = ours | theirs
    # The first requests start subprocesses and import libraries.
    for call in calls.values():
        run_wrk(call, connections, directory)
    runs = [
        {n: run_wrk(call, connections, directory) for n, call in calls.items()}
        for _ in range(ROUNDS)
    ]
    rate, p99 = ({n: statistics.median(run[n][i] for run in runs) for n in calls} for i in (0, 1))
    best = max(theirs, key=rate.get)
    best_sklearn = max((name for name in theirs if name.startswith("sklearn")), key=rate.get)
    for name in (*ours, best, best_sklearn):
        ratios = (format_ratio(rate[name] / rate[peer]) for peer in (best, best_sklearn))
        label = name if name in ours else f"MLServer, {name}"
        report.print_row(label, f"{rate[name]:,.0f}", format_duration(p99[name]), *ratios)


def build_batch_calls(predict, infer, x):
    columns = {"x1": x[:, 0].tolist(), "x2": x[:, 1].tolist()}
    request = build_tensor(x, parameters={"binary_data_size": x.nbytes})
    header = json.dumps(request | {"parameters": {"binary_data_output": True}}).encode()
    lengths = {"Inference-Header-Content-Length": len(header)}
    pl.DataFrame(columns).write_ipc_stream(arrow := io.BytesIO())
    return {
        "JSON columns": build_json_call(predict, {"x": columns}),
        "binary tensors": Call(infer, header + x.tobytes(), lengths),
        "Arrow": Call(predict, arrow.getvalue(), {"Content-Type": ARROW, "Accept": ARROW}),
    }


def run(report):
    if not shutil.which("wrk"):
        raise SystemExit("The scoring benchmark needs wrk on PATH.")
    x, y = generate_arrays("logistic", 10_000, 2)
    with (
        run_stack(REGFIT_API_KEY=KEY) as stack,
        run_mlserver(stack.directory / "mlserver", x, y, 6) as peer_urls,
    ):
        job = stack.fit(
            kind="logistic", x=x.tolist(), y=y.tolist(), degree=6, lambda_=1, name="ring"
        )
        by_id, by_name = (
            f"{stack.url}/v1/models/{ref}/predict" for ref in (job["model"]["id"], "ring")
        )
        infer = f"{stack.url}/v2/models/ring/infer"

        point, request = {"x": x[:1].tolist()}, build_tensor(x[:1], data=x[0].tolist())
        expected = stack.http.post(by_id, json=point).json()["probabilities"][0]
        for url in peer_urls.values():
            theirs = stack.http.post(url, json=request).json()["outputs"][0]["data"][-1]
            assert np.isclose(theirs, expected, rtol=1e-6), "the two servers score differently"

        columns = (
            "call",
            "requests a second",
            "p99",
            "times its best",
            "times its scikit-learn runtime",
        )
        report.print_section("Scoring single rows, 16 connections", *columns)
        ours = {
            "/v1 by id": build_json_call(by_id, point),
            "/v1 by name": build_json_call(by_name, point),
            "/v2 by name": build_json_call(infer, request),
        }
        theirs = {name: build_json_call(url, request) for name, url in peer_urls.items()}
        compare_throughput(report, ours, theirs, 16, stack.directory)

        report.print_section("Scoring 10,000 rows, 4 connections", *columns)
        request = build_tensor(x, data=x.ravel().tolist())
        theirs = {name: build_json_call(peer_urls[name], request) for name in ("sklearn", "numpy")}
        compare_throughput(report, build_batch_calls(by_id, infer, x), theirs, 4, stack.directory)
