"""Upload, fit and score, beside a warm H2O-3 over its REST API. Both get and give CSV.

H2O looks for peers on the network, so this runs in a namespace that has only loopback.
"""

import io
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from functools import partial

import httpx
import numpy as np
import polars as pl

from benchmarks.harness import (
    Report,
    create_peer_environment,
    format_duration,
    format_ratio,
    measure_interleaved,
    post_file,
    run_stack,
)
from benchmarks.samples import generate_arrays
from tests.support.waiting import wait_until

PORT = 54321
DEGREE = 6
WARM_UPS = 500


def run(_report):
    (jar,) = create_peer_environment("h2o", "--no-deps", "h2o==3.46.0.12").rglob("h2o.jar")
    isolated = ["unshare", "--net", "--map-root-user", "sh", "-c", 'ip link set lo up && "$@"', "-"]
    subprocess.run([*isolated, sys.executable, "-m", __name__, jar], check=True)


@contextmanager
def run_h2o(jar, directory):
    (directory / "flatfile").write_text(f"127.0.0.1:{PORT}\n")
    command = ["java", "-Xmx8g", "-Dsys.ai.h2o.telemetry.disabled=true", "-jar", jar]
    command += ["-ip", "127.0.0.1", "-web_ip", "127.0.0.1", "-port", str(PORT)]
    command += ["-flatfile", "flatfile", "-ice_root", directory, "-log_level", "ERRR"]
    process = subprocess.Popen(command, cwd=directory, stdout=subprocess.DEVNULL)
    try:
        with httpx.Client(
            base_url=f"http://127.0.0.1:{PORT}", timeout=600, trust_env=False
        ) as http:

            def is_healthy():
                with suppress(httpx.TransportError):
                    return (response := http.get("/3/Cloud")).is_success and response.json()[
                        "consensus"
                    ]

            wait_until(is_healthy, 90)
            yield http
    finally:
        process.kill()
        process.wait()


def run_h2o_job(http, csv, rows):
    def post(path, **fields):
        response = http.post(path, data=fields)
        assert response.is_success, response.text[:500]
        return response.json()

    def wait_for_job(started):
        path = f"/3/Jobs/{started['job']['key']['name']}"
        while (job := http.get(path).json()["jobs"][0])["status"] in ("CREATED", "RUNNING"):
            time.sleep(0.002 if rows < 10_000 else 0.02)
        assert job["status"] == "DONE", job["exception"]

    http.post("/3/PostFile", params={"destination_frame": "raw"}, files={"file": csv})
    layout = {"separator": 44, "number_columns": 3, "check_header": 1, "chunk_size": 4 << 20}
    names = {"column_names": '["x1","x2","y"]', "column_types": '["Numeric","Numeric","Enum"]'}
    source = {"source_frames": '["raw"]', "parse_type": "CSV", "delete_on_done": True}
    wait_for_job(post("/3/Parse", destination_frame="data", **source, **layout, **names))
    # H2O has no polynomial terms. Building them in its own memory beats uploading 27 columns.
    terms = " ".join(
        f"(* (^ (cols data 0) {total - second}) (^ (cols data 1) {second}))"
        if 0 < second < total
        else f"(^ (cols data {int(second > 0)}) {total})"
        for total in range(2, DEGREE + 1)
        for second in range(total + 1)
    )
    post("/99/Rapids", ast=f"(assign terms (cbind data {terms}))")
    penalty = {"alpha": "[0]", "lambda": f"[{1 / rows}]", "standardize": False}
    problem = {"training_frame": "terms", "response_column": "y", "family": "binomial"}
    wait_for_job(
        post("/3/ModelBuilders/glm", model_id="ring", solver="IRLSM", **problem, **penalty)
    )
    post("/3/Predictions/models/ring/frames/terms", predictions_frame="scores")
    return http.get("/3/DownloadDataset", params={"frame_id": "scores"}).content


def run_regfit_job(stack, csv):
    fit = f"/v1/jobs/file?kind=logistic&target=y&degree={DEGREE}&lambda=1"
    job = post_file(stack, fit, csv, Prefer="wait=60").json()
    return post_file(stack, f"/v1/models/{job['model_id']}/predict", csv, Accept="text/csv").content


def main(jar):
    report = Report()
    report.print_section("Upload, fit and score", "rows", "regfit", "H2O-3", "times faster")
    with run_stack() as stack, run_h2o(jar, stack.directory) as h2o:
        for rows in (117, 1_000_000):
            x, y = generate_arrays("logistic", rows, 2)
            frame = pl.DataFrame({"x1": x[:, 0], "x2": x[:, 1], "y": y.astype(int)})
            csv = frame.write_csv(float_precision=6).encode()
            jobs = {
                "regfit": partial(run_regfit_job, stack, csv),
                "H2O": partial(run_h2o_job, h2o, csv, rows),
            }
            ours, theirs = (pl.read_csv(io.BytesIO(job())) for job in jobs.values())
            assert np.allclose(ours["probability"], theirs["p1"], atol=5e-3), "the fits differ"
            # The JVM needs many runs before it has compiled its hot paths.
            for _ in range(WARM_UPS if rows < 10_000 else 0):
                jobs["H2O"]()
            regfit_s, peer = measure_interleaved(jobs, min_rounds=5, pause_s=0.02).values()
            report.print_row(
                f"{rows:,}",
                format_duration(regfit_s),
                format_duration(peer),
                format_ratio(peer / regfit_s),
            )


if __name__ == "__main__":
    main(sys.argv[1])
