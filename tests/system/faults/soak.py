"""Thousands of jobs under seeded random faults: no job, dataset or callback is lost, no job ends
twice, and every θ is right.

python -m tests.system.faults.soak --jobs 5000 --faults 100 --seed 1

The seed fixes the jobs and the faults. Where each fault lands is left to timing.
"""

import argparse
import shutil
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

import httpx
import numpy as np
import polars as pl
import redis

from regfit_core.logs import configure_logging
from regfit_core.settings import Settings
from regfit_core.store.keys import Key
from tests.core.store.support import delete_everything, expire_members, iterate_pages
from tests.support.waiting import wait_until
from tests.system.faults.callback_receiver import CallbackReceiver, Delivery
from tests.system.faults.fault_injector import FaultInjector
from tests.system.faults.fault_stack import ENDLESS_FIT, FaultStack, Job, list_children

NAME = "soak"
FAILED_DELIVERY_EVERY = 20
QUEUE_KEYS = (Key.PENDING, f"{Key.PENDING}:fit:short", Key.LEASES, Key.OUTBOX)


class Problem:
    """One job's data. A large one is stored as a file, and is slow enough for a fault to hit."""

    def __init__(self, seed: int, index: int, is_large: bool = False) -> None:
        random = np.random.default_rng([seed, index])
        self.large = is_large
        self.has_lasting_dataset = is_large and random.random() < 0.5
        self.key = f"{seed}-{index}"
        self.kind = "logistic" if self.large or index % 2 else "linear"
        self.lambda_ = random.uniform(0.1, 10)
        self.x = random.normal(size=120_000 if self.large else 60)
        self.terms = np.vander(self.x, 4, increasing=True)
        noisy = self.terms @ random.normal(0, 0.3, 4) + random.logistic(size=len(self.x))
        self.y = noisy if self.kind == "linear" else (noisy > np.median(noisy)).astype(int)

    def submit(self, fault_stack: FaultStack, callback_url: str) -> str:
        body = {"kind": self.kind, "degree": 3, "lambda": self.lambda_, "name": NAME}
        if self.large:
            dataset = _post_until_accepted(
                fault_stack,
                "/v1/datasets",
                params={"temporary": not self.has_lasting_dataset, "name": self.key},
                content=pl.DataFrame({"x": self.x, "y": self.y}).write_csv(),
                headers={"Idempotency-Key": f"dataset-{self.key}"},
            )
            body |= {"dataset": dataset["id"], "target": "y", "folds": 20}
        else:
            body |= {"x": self.x.tolist(), "y": self.y.tolist()}
        body["callback_url"], headers = callback_url, {"Idempotency-Key": self.key}
        return _post_until_accepted(fault_stack, "/v1/jobs", json=body, headers=headers)["id"]

    def is_solved_by(self, theta: list[float]) -> bool:
        """Judged by an independent Newton step: a linear θ must be within 1e-9 of the optimum,
        and a logistic θ must bring J within 1e-9 of it, both relatively.
        """
        scores = self.terms @ theta
        fitted, curvature = scores, np.ones(len(scores))
        if self.kind == "logistic":
            fitted = (1 + np.tanh(scores / 2)) / 2
            curvature = fitted * (1 - fitted)
        penalty = self.lambda_ * np.diag([0, 1, 1, 1])
        gradient = self.terms.T @ (fitted - self.y) + penalty @ theta
        hessian = self.terms.T @ (self.terms * curvature[:, None]) + penalty
        step = np.linalg.solve(hessian, gradient)
        if self.kind == "linear":
            return bool(np.linalg.norm(step) < 1e-9 * np.linalg.norm(theta))
        cost = np.sum(np.logaddexp(0, scores) - self.y * scores) + theta @ penalty @ theta / 2
        return bool(gradient @ step / 2 < 1e-9 * cost)


def _post_until_accepted(fault_stack: FaultStack, path: str, **request: Any) -> dict[str, Any]:
    def try_post() -> dict[str, Any] | None:
        with suppress(httpx.TransportError):
            response = fault_stack.http.post(path, **request)
            if response.status_code not in (429, 503, 507):
                assert response.is_success, response.text
                return response.json()
        return None

    return wait_until(try_post, 120, interval_s=0.1)


def run_soak(
    directory: Path, job_count: int, fault_count: int, seed: int, longest_freeze_s: float = 9
) -> str:
    """Raises AssertionError if a guarantee is violated; else returns a summary."""
    batches = [each.tolist() for each in np.array_split(np.arange(job_count), fault_count)]
    large_indices = {batch[0] for batch in batches if batch}

    def create_problem(index: int) -> Problem:
        return Problem(seed, index, index in large_indices)

    (storage_directory := directory / "storage").mkdir()
    env = {"REGFIT_STORAGE_URL": storage_directory.as_uri()}
    with CallbackReceiver() as receiver, FaultStack(directory, env | receiver.env) as fault_stack:
        delivered_types = _configure_receiver(receiver)
        fault_stack.start_redis()
        injector = FaultInjector(fault_stack, seed, longest_freeze_s)
        fault_stack.start_api()
        job_ids: list[str] = []
        fault_counts: Counter[str] = Counter()
        with ThreadPoolExecutor(4) as clients:
            for batch in batches:
                # A fault is wasted on workers that are still starting.
                wait_until(lambda: any(map(list_children, injector.workers)), 120)
                accepted = clients.map(
                    lambda index: create_problem(index).submit(fault_stack, receiver.root), batch
                )
                fault_counts[injector.inject_fault()] += 1
                job_ids += accepted
        injector.wait_for_resumes()
        wait_until(lambda: not fault_stack.redis_client.exists(*QUEUE_KEYS), 300)

        ended = [fault_stack.store.jobs.get(job_id) for job_id in job_ids]
        for index, job in enumerate(ended):
            _check_job(job, create_problem(index), injector.cancelled)
            assert job["callback"]["status"] == "delivered", job
            assert delivered_types[job["id"]] == {f"job.{job['status']}"}, job
        statuses = _check_each_ended_once(fault_stack, ended)
        problems = map(create_problem, large_indices)
        dataset_count = _check_datasets(fault_stack, problems, storage_directory)
        lost_attempts = fault_stack.store.read_statistics().lost_attempts
        _check_no_slot_was_lost(fault_stack, len(injector.workers) * Settings().workers)
        _check_nothing_leaked(fault_stack, storage_directory)
    return (
        f"{job_count} jobs ended once each, {dict(statuses)}, with {lost_attempts} lost attempts; "
        f"every callback arrived, in {sum(map(len, receiver.deliveries.values()))} requests; "
        f"{dataset_count} datasets are intact; under {fault_count} faults: "
        f"{dict(sorted(fault_counts.items()))}"
    )


def _configure_receiver(receiver: CallbackReceiver) -> dict[str, set[str]]:
    """It fails some first deliveries. The result gets the accepted event types by job id."""
    delivered_types: dict[str, set[str]] = defaultdict(set)

    def get_status(delivery: Delivery) -> int:
        job_id = delivery.event["data"]["id"]
        if int(job_id, 16) % FAILED_DELIVERY_EVERY == 0 and len(receiver.deliveries[job_id]) == 1:
            return 500
        delivered_types[job_id].add(delivery.event["type"])
        return 204

    receiver.get_status = get_status
    return delivered_types


def _check_datasets(fault_stack: FaultStack, problems: Iterable[Problem], directory: Path) -> int:
    """Each lasting dataset is stored once, as a file, with every value."""
    datasets = list(iterate_pages(fault_stack.store.datasets.list_page))
    ids_by_name = {dataset["name"]: dataset["id"] for dataset in datasets}
    assert len(ids_by_name) == len(datasets)
    for problem in (each for each in problems if each.has_lasting_dataset):
        dataset_id = ids_by_name.pop(problem.key)
        x, y = fault_stack.store.datasets.load(dataset_id).columns
        assert np.array_equal(x.values, problem.x)
        assert np.array_equal(y.values, problem.y)
        assert any(directory.rglob(f"{dataset_id}*"))
    assert not ids_by_name
    return len(datasets)


def _check_nothing_leaked(fault_stack: FaultStack, storage_directory: Path) -> None:
    delete_everything(fault_stack.store)

    def is_garbage_collected() -> bool:
        # The file of a crashed upload is deleted again after an hour, in case it arrives late.
        with suppress(redis.DataError):
            expire_members(fault_stack.redis_client, Key.GARBAGE)
        return not fault_stack.redis_client.exists(Key.GARBAGE, Key.UPLOADS, Key.LEASES)

    wait_until(is_garbage_collected, 60, interval_s=0.2)
    fault_stack.assert_no_leaked_state()
    assert [path for path in storage_directory.rglob("*") if path.is_file()] == []


def _check_job(job: Job, problem: Problem, cancelled: set[str]) -> None:
    if job["status"] == "cancelled":
        assert job["id"] in cancelled, job
    elif job["status"] == "failed":
        # Three faults may hit one job, which then ends as documented.
        assert (job["error"]["code"], job["attempts"]) == ("worker_lost", 3), job
    else:
        assert job["status"] == "succeeded", job
        assert problem.is_solved_by(job["model"]["theta"]), job


def _check_each_ended_once(fault_stack: FaultStack, ended: list[Job]) -> Counter[str]:
    """A second end would show in the store's totals, as a spare model, or as a skipped version."""
    listed = [job["id"] for job in iterate_pages(fault_stack.store.jobs.list_page)]
    assert sorted(listed) == sorted(job["id"] for job in ended)
    statuses = Counter(job["status"] for job in ended)
    totals = fault_stack.store.read_statistics()
    assert Counter(totals.ended_jobs) == statuses
    versions = sorted(job["model"]["version"] for job in ended if job["model"])
    assert versions == list(range(1, statuses["succeeded"] + 1))
    assert totals.models == fault_stack.store.names.get(NAME)["latest"] == statuses["succeeded"]
    return statuses


def _check_no_slot_was_lost(fault_stack: FaultStack, slot_count: int) -> None:
    for _ in range(slot_count):
        fault_stack.submit(ENDLESS_FIT)
    wait_until(lambda: fault_stack.redis_client.zcard(Key.LEASES) == slot_count, 30)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=5_000)
    parser.add_argument("--faults", type=int, default=100)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    configure_logging("error")
    directory = Path(tempfile.mkdtemp(prefix="regfit-soak-"))
    print(f"Seed {options.seed}. If the soak fails, its logs and its store stay in {directory}.")
    started = time.monotonic()
    summary = run_soak(directory, options.jobs, options.faults, options.seed)
    shutil.rmtree(directory)
    print(f"In {time.monotonic() - started:.0f} s, {summary}")


if __name__ == "__main__":
    main()
