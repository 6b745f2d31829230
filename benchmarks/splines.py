"""Spline models: accuracy on ten public tables, and whole jobs beside EBM, trees and mgcv."""

import io
import os
import shutil
import statistics
import subprocess
from functools import partial
from pathlib import Path

import numpy as np
import psutil
from sklearn.ensemble import HistGradientBoostingRegressor

from benchmarks.harness import (
    create_peer_environment,
    format_duration,
    format_ratio,
    measure_seconds,
    run_stack,
)
from benchmarks.jobs import MB, get_peak_bytes
from benchmarks.scoring import KEY, build_batch_calls, build_json_call, run_wrk
from regfit import Client
from tests.support.suite import SUITE, measure_held_out_loss, split_table

EBM_TABLES = ("credit", "concrete", "medical")
EBM_SCRIPT = """
import sys, time, pandas
from interpret import glassbox
table, kind, target = pandas.read_csv(sys.stdin, keep_default_na=False), *sys.argv[1:]
name = "Regressor" if kind == "linear" else "Classifier"
model, start = getattr(glassbox, "ExplainableBoosting" + name)(n_jobs=-1), time.perf_counter()
model.fit(table.drop(columns=target), table[target])
print(time.perf_counter() - start)
"""
MGCV_SCRIPT = """
suppressMessages(library(mgcv))
values <- readBin(commandArgs(TRUE)[1], "double", 11 * 2e5)
table <- as.data.frame(matrix(values, ncol = 11, byrow = TRUE))
formula <- reformulate(sprintf("s(V%d, bs = 'cr', k = %s)", 1:10, commandArgs(TRUE)[2]), "V11")
cat(system.time(bam(formula, data = table, discrete = TRUE, nthreads = 2))[["elapsed"]])
"""


def generate_rows(row_count, input_count, seed=0):
    """Friedman's first problem, with a step in one more pair and a wave. The noise has RMSE 1."""
    random = np.random.default_rng(seed)
    x = random.uniform(size=(input_count, row_count))
    y = 10 * np.sin(np.pi * x[0] * x[1]) + 20 * (x[2] - 0.5) ** 2 + 10 * x[3] + 5 * x[4]
    return x.T, y + 4 * x[5] * (x[6] > 0.5) + np.sin(12 * x[7]) + random.normal(size=row_count)


def measure_suite(report, client, reference):
    columns = ("loss over the trees'", "over EBM's", "over the default fit's", "regfit", "EBM")
    report.print_section("Ten public tables", "table", *columns, "times faster")
    python = create_peer_environment("ebm", "interpret-core", "pandas") / "bin" / "python"
    ratios = []
    for name, (kind, target, tree_loss, ebm_loss) in SUITE.items():
        training, test = split_table(reference, name)
        fit = partial(fit_csv, client, training, kind=kind, target=target)
        default_loss = measure_held_out_loss(fit(), test)
        models = []
        seconds = measure_seconds(lambda fit=fit, models=models: models.append(fit(basis="auto")))
        loss = measure_held_out_loss(models[0], test)
        ratios.append([loss / each for each in (tree_loss, ebm_loss, default_loss)])
        timings = [format_duration(seconds), "", ""]
        if name in EBM_TABLES:
            command = [python, "-c", EBM_SCRIPT, kind, target]
            ebm_s = float(subprocess.check_output(command, input=training))
            timings[1:] = format_duration(ebm_s), format_ratio(ebm_s / seconds)
        report.print_row(name, *(f"{each:.3f}" for each in ratios[-1]), *timings)
    means = (statistics.geometric_mean(each) for each in zip(*ratios, strict=True))
    report.print_row("geometric mean", *(f"{each:.3f}" for each in means), "", "", "")


def fit_csv(client, data, **options):
    return client.fit(io.BytesIO(data), **options)


def measure_large_fits(report, client, stack):
    columns = ("regfit", "its RMSE", "boosted trees", "their RMSE", "times the trees' time")
    report.print_section("20 inputs", "rows", *columns, "the worker's peak memory")
    test_x, test_y = generate_rows(100_000, 20, seed=1)
    for row_count in (100_000, 1_000_000):
        x, y = generate_rows(row_count, 20)
        trees = HistGradientBoostingRegressor(
            max_iter=1_000, learning_rate=0.05, early_stopping=True, n_iter_no_change=20
        )
        cells, seconds = [], []
        for fit in (partial(client.fit, kind="linear", basis="auto"), trees.fit):
            models = []
            seconds.append(measure_seconds(lambda f=fit, m=models, x=x, y=y: m.append(f(x, y))))
            error = np.sqrt(np.mean((models[0].predict(test_x) - test_y) ** 2))
            cells += [format_duration(seconds[-1]), f"{error:.3f}"]
        peak = max(map(get_peak_bytes, psutil.Process(stack.worker.pid).children()))
        ratio = f"{seconds[0] / seconds[1]:.2f}"
        report.print_row(f"{row_count:,}", *cells, ratio, f"{peak / MB:.0f} MB")


def measure_main_effects(report, client, directory):
    report.print_section(
        "Curves only, 200,000 × 10", "mgcv's knots", "regfit", "mgcv", "times faster"
    )
    x, y = generate_rows(200_000, 10)
    np.column_stack([x, y]).tofile(path := directory / "rows.bin")
    fit = partial(client.fit, x, y, kind="linear", basis="spline", interactions=[])
    for knot_count in (10, 30):
        command = ["Rscript", "-e", MGCV_SCRIPT.strip().replace("\n", ";"), path, str(knot_count)]
        rounds = [(measure_seconds(fit), float(subprocess.check_output(command))) for _ in range(3)]
        ours, theirs = map(statistics.median, zip(*rounds, strict=True))
        report.print_row(
            knot_count, *map(format_duration, (ours, theirs)), format_ratio(theirs / ours)
        )


def measure_scoring(report, client, stack):
    columns = ("polynomial, requests a second", "spline", "spline over polynomial")
    report.print_section("Scoring, 10 inputs", "call", *columns)
    x, y = generate_rows(10_000, 10)
    calls = []
    for options in ({"degree": 2}, {"basis": "spline"}):
        ref = client.fit(x, y, kind="linear", **options).id
        predict, infer = (
            f"{stack.url}/v1/models/{ref}/predict",
            f"{stack.url}/v2/models/{ref}/infer",
        )
        calls.append(
            {
                "one row": build_json_call(predict, {"x": [x.mean(axis=0).tolist()]}),
                "10,000 rows, JSON": build_json_call(predict, {"x": x.tolist()}),
                "10,000 rows, binary tensors": build_batch_calls(predict, infer, x)[
                    "binary tensors"
                ],
            }
        )
    for name in calls[0]:
        connections = 16 if name == "one row" else 4
        rounds = [
            [run_wrk(each[name], connections, stack.directory)[0] for each in calls]
            for _ in range(3)
        ]
        polynomial, spline = map(statistics.median, zip(*rounds, strict=True))
        report.print_row(name, f"{polynomial:,.0f}", f"{spline:,.0f}", f"{spline / polynomial:.2f}")


def run(report):
    reference = os.environ.get("REGFIT_REFERENCE_DATA")
    if not (reference and shutil.which("Rscript") and shutil.which("wrk")):
        raise SystemExit("The spline benchmark needs REGFIT_REFERENCE_DATA, R with mgcv, and wrk.")
    with run_stack(REGFIT_API_KEY=KEY) as stack, Client(stack.url, api_key=KEY) as client:
        measure_scoring(report, client, stack)
        measure_main_effects(report, client, stack.directory)
        measure_suite(report, client, Path(reference))
        measure_large_fits(report, client, stack)
