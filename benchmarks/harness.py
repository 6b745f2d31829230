"""Interleaved timing, and tables in Markdown."""

import io
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, nullcontext
from pathlib import Path

from regfit.data.upload import CHUNK_BYTES, Upload
from regfit.launcher.redis_binary import get_cache_directory
from tests.support.stack import Stack


class Report:
    def print_section(self, title, *columns):
        print(f"\n### {title}\n")
        self.print_row(*columns)
        print("|---" * len(columns) + "|")

    def print_row(self, *cells):
        print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def measure_seconds(function):
    start = time.perf_counter()
    function()
    return time.perf_counter() - start


def measure_interleaved(
    functions, budget_s=4.0, min_rounds=3, max_rounds=200, pause_s=0.0, context=nullcontext
):
    """Returns each function's median seconds over interleaved runs, after one warm-up run each.

    `pause_s` before each run lets the previous function's spinning BLAS threads go idle.
    Each run is inside `context(name)`, which is not timed.
    """

    def run_once(name):
        time.sleep(pause_s)
        with context(name):
            return measure_seconds(functions[name])

    round_s = sum(run_once(name) + pause_s for name in functions)
    samples = {name: [] for name in functions}
    for _ in range(max(min_rounds, min(max_rounds, int(budget_s / round_s)))):
        for name in functions:
            samples[name].append(run_once(name))
    return {name: statistics.median(item) for name, item in samples.items()}


def format_duration(value):
    return f"{value:.3g} s" if value >= 0.9995 else f"{value * 1000:.3g} ms"


def format_ratio(ratio):
    return f"{ratio:.1f}×"


@contextmanager
def run_stack(**env):
    """Redis with `appendfsync always`, one worker and one API process."""
    with tempfile.TemporaryDirectory() as directory, Stack(Path(directory), env) as stack:
        yield stack.start()


def post_file(stack, path, data, **headers):
    """Sends a large body in chunks: given bytes, httpx copies the remainder after each send."""
    body = Upload(io.BytesIO(data)) if len(data) > CHUNK_BYTES else data
    headers["Content-Length"] = str(len(data))
    return stack.http.post(path, content=body, headers=headers).raise_for_status()


def create_peer_environment(name, *requirements, python=sys.executable):
    """Creates or updates the peer's own virtual environment, which is cached between runs."""
    home = get_cache_directory() / "peers" / name
    uv = [sys.executable, "-m", "uv", "--quiet"]
    subprocess.run([*uv, "venv", "--allow-existing", "--python", python, home], check=True)
    subprocess.run([*uv, "pip", "install", "--python", home, *requirements], check=True)
    return home
