"""Whole jobs on a durable store: `Client.fit` on arrays, throughput, start-up and memory."""

import re
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path

import httpx
import psutil

from benchmarks import solvers
from benchmarks.harness import format_duration, measure_interleaved, measure_seconds, run_stack
from benchmarks.samples import generate_arrays
from regfit import Client
from tests.support.stack import find_free_port, get_clean_environment

MB = 1e6


def measure_client_fits(report):
    columns = ("fit", "`Client.fit`", "fastest in-process peer", "times faster")
    report.print_section("1,000,000 × 2 from arrays, degree 6", *columns)
    with run_stack() as stack, Client(stack.url) as client:
        for kind in ("linear", "logistic"):
            x, y = generate_arrays(kind, 1_000_000, 2)
            ours = partial(client.fit, x, y, kind=kind, degree=6, lambda_=solvers.LAMBDA)
            solvers.report_comparison(
                report, kind, ours, solvers.tune_peers(kind, x, y, 6, ours().theta), 0.15
            )


def measure_small_jobs(report):
    report.print_section(
        "Small jobs (logistic, 117 × 2, degree 6)", "workers", "one job", "jobs a second"
    )
    x, y = generate_arrays("logistic", 117, 2)
    for workers in (1, 2):
        with run_stack(REGFIT_WORKERS=str(workers)) as stack, ThreadPoolExecutor(8) as executor:

            def run_job(_=None, stack=stack):
                ended = stack.fit(kind="logistic", x=x.tolist(), y=y.tolist(), degree=6, lambda_=1)
                assert ended["status"] == "succeeded"

            latency_s = measure_interleaved({"job": run_job})["job"]
            elapsed = measure_seconds(
                lambda executor=executor, job=run_job: list(executor.map(job, range(1_000)))
            )
            report.print_row(workers, format_duration(latency_s), f"{1_000 / elapsed:.0f}")


def measure_worker_memory(report):
    report.print_section(
        "10,000,000 × 2, degree 6", "fit", "`Client.fit`", "the worker's peak memory"
    )
    for kind in ("linear", "logistic"):
        x, y = generate_arrays(kind, 10_000_000, 2)
        for lambda_ in (1, "auto"):
            with run_stack(REGFIT_WORKERS="1") as stack, Client(stack.url) as client:
                elapsed = measure_seconds(
                    partial(client.fit, x, y, kind=kind, degree=6, lambda_=lambda_)
                )
                peak = max(map(get_peak_bytes, psutil.Process(stack.worker.pid).children()))
                report.print_row(
                    f"{kind}, λ = {lambda_}", format_duration(elapsed), f"{peak / MB:.0f} MB"
                )


def get_peak_bytes(process):
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(re.search(r"VmHWM:\s+(\d+) kB", status)[1]) * 1024


def measure_startup(report):
    report.print_section(
        "`regfit up`", "until a worker is ready", "idle memory, all processes (PSS)"
    )
    runs = [measure_one_startup() for _ in range(5)]
    elapsed, memory = map(statistics.median, zip(*runs, strict=True))
    report.print_row(format_duration(elapsed), f"{memory / MB:.0f} MB")


def measure_one_startup():
    port = find_free_port()
    with tempfile.TemporaryDirectory() as data, httpx.Client(trust_env=False) as http:

        def is_ready():
            with suppress(httpx.TransportError):
                return http.get(f"http://127.0.0.1:{port}/readyz").json().get("workers")

        command = [sys.executable, "-m", "regfit", "up", "--port", str(port), "--data-dir", data]
        start = time.perf_counter()
        launcher = psutil.Popen(
            command,
            env=get_clean_environment(),
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        try:
            while not is_ready():
                assert launcher.poll() is None, "regfit up did not start"
                time.sleep(0.02)
            elapsed = time.perf_counter() - start
            time.sleep(2)
            processes = [launcher, *launcher.children(recursive=True)]
            return elapsed, sum(item.memory_full_info().pss for item in processes)
        finally:
            launcher.send_signal(signal.SIGTERM)
            launcher.wait()


def run(report):
    for part in (measure_client_fits, measure_small_jobs, measure_worker_memory, measure_startup):
        part(report)
