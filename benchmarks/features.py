"""Every feature through each interface, on tables of many shapes, against a baseline."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import redis

from benchmarks import in_process_baseline, uploads
from benchmarks.harness import (
    format_duration,
    format_ratio,
    measure_interleaved,
    post_file,
    run_stack,
)
from benchmarks.samples import generate_table
from regfit import Client

TABLES = {
    "small: 300 × 3": {"rows": 300, "numbers": 3},
    "sorted: 500,000 × 5, 2 classes": {
        "rows": 500_000,
        "numbers": 5,
        "classes": 2,
        "ordered": True,
    },
    "wide: 3,000 × 800": {"rows": 3_000, "numbers": 800},
    "categorical: 100,000 × 7, 305 levels": {
        "rows": 100_000,
        "numbers": 4,
        "levels": (5, 50, 250),
        "classes": 2,
    },
    "12 classes: 30,000 × 10": {"rows": 30_000, "numbers": 10, "classes": 12},
    "5% missing: 200,000 × 12": {"rows": 200_000, "numbers": 12, "missing": 0.05},
}
INTERFACES = ("HTTP", "client", "command line")
LISTED_MODELS = 10_000


class FeatureBenchmark:
    def __init__(self, report, stack):
        self.report, self.stack, self.client = report, stack, Client(stack.url)

    def build_request(self, method, path, **options):
        return lambda: self.stack.http.request(method, path, **options).raise_for_status()

    def build_command(self, *arguments):
        command = [sys.executable, "-m", "regfit", *map(str, arguments), "--url", self.stack.url]
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        return partial(subprocess.run, command, cwd=self.stack.directory, check=True, **quiet)

    def print_section(self, title):
        self.report.print_section(title, "feature", *INTERFACES, "peer or floor", "HTTP, over it")

    def measure_row(self, feature, *functions):
        """`functions` are the three interfaces, then the baseline."""
        medians = list(
            measure_interleaved(dict(enumerate(functions)), budget_s=2, pause_s=0.02).values()
        )
        self.report.print_row(
            feature, *map(format_duration, medians), format_ratio(medians[0] / medians[-1])
        )

    def measure_table(self, frame, kind):
        stack, client, csv = self.stack, self.client, frame.write_csv().encode()
        (path := stack.directory / "table.csv").write_bytes(csv)
        self.measure_row(
            "upload",
            partial(uploads.upload, stack, csv),
            partial(client.datasets.upload, path),
            self.build_command("datasets", "upload", path),
            partial(uploads.parse_and_store, redis.Redis.from_url(stack.redis_url), csv),
        )
        request = {"kind": kind, "dataset": uploads.upload(stack, csv), "target": "y"}
        arguments = [f"--{name}={value}" for name, value in request.items()]
        for feature, lambda_ in (("fit", 1), ("search", "auto")):
            self.measure_row(
                feature,
                partial(stack.fit, **request, lambda_=lambda_, standardize=True),
                partial(client.fit, **request, lambda_=lambda_, standardize=True),
                self.build_command("fit", *arguments, "--lambda", lambda_, "--standardize"),
                partial(in_process_baseline.fit, frame, kind, search=lambda_ == "auto"),
            )
        model, pipeline = client.fit(**request, lambda_=1), in_process_baseline.fit(frame, kind)
        url = f"/v1/models/{model.id}"
        self.measure_row(
            "score",
            partial(post_file, stack, f"{url}/predict", csv, Accept="text/csv"),
            partial(model.predict, frame),
            self.build_command("predict", model.id, path),
            partial(in_process_baseline.score, pipeline, csv),
        )
        self.measure_row(
            "evaluate",
            partial(post_file, stack, f"{url}/evaluate", csv),
            partial(model.evaluate, frame),
            self.build_command("evaluate", model.id, path),
            partial(in_process_baseline.evaluate, pipeline, csv),
        )

    def measure_plots(self):
        frame = generate_table(5_000, 2, classes=2)
        model = self.client.fit(frame, target="y", kind="logistic", degree=4)
        # A new grid size on each call bypasses the server's image cache.
        grids = iter(range(150, 1_000))
        path = f"/v1/models/{model.id}/plots/boundary.png"
        self.measure_row(
            "draw a boundary",
            lambda: self.build_request("GET", path, params={"points": next(grids)})(),
            lambda: model.plot("boundary", points=next(grids)),
            lambda: self.build_command("plot", model.id, "boundary", "--points", next(grids))(),
            partial(in_process_baseline.draw_plot, frame),
        )

    def measure_lookups(self):
        stack, client = self.stack, self.client
        job = client.submit(generate_table(300, 3), target="y", kind="linear").wait()
        model_id = job.result().id
        exported = client.models.export(model_id)
        with ThreadPoolExecutor(4) as executor:
            add = self.build_request("POST", "/v1/models", content=exported)
            list(executor.map(lambda _: add(), range(LISTED_MODELS)))
        floor = self.build_request("GET", "/healthz")
        self.measure_row(
            "poll a job",
            self.build_request("GET", f"/v1/jobs/{job.id}"),
            job.refresh,
            self.build_command("jobs", "show", job.id),
            floor,
        )
        self.measure_row(
            "export",
            self.build_request("GET", f"/v1/models/{model_id}/export"),
            partial(client.models.export, model_id),
            self.build_command("models", "export", model_id),
            floor,
        )
        self.measure_row(
            f"list 50 of {LISTED_MODELS:,} models",
            partial(stack.http.get, "/v1/models"),
            lambda: list(client.models.list(limit=50)),
            self.build_command("models", "list"),
            floor,
        )


def run(report):
    with run_stack() as stack:
        benchmark = FeatureBenchmark(report, stack)
        for title, shape in TABLES.items():
            benchmark.print_section(title[0].upper() + title[1:])
            benchmark.measure_table(
                generate_table(**shape), "logistic" if "classes" in shape else "linear"
            )
        benchmark.print_section("Plots and look-ups")
        benchmark.measure_plots()
        benchmark.measure_lookups()

        report.print_section("Command line start-up", "`regfit --help`", "`python -c pass`")
        run_silently = partial(subprocess.run, stdout=subprocess.DEVNULL, check=True)
        commands = (["-m", "regfit", "--help"], ["-c", "pass"])
        medians = measure_interleaved(
            {
                i: partial(run_silently, [sys.executable, *arguments])
                for i, arguments in enumerate(commands)
            }
        )
        report.print_row(*map(format_duration, medians.values()))
