"""The worker's operations on jobs. Only the holder of a job's current token can change it."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from regfit_core.errors import RegfitError
from regfit_core.model.model import Model
from regfit_core.specs.job_types import JobQueue, JobType
from regfit_core.store.datasets import OpenedDataset
from regfit_core.store.encoding import Document, decode_json, encode_json
from regfit_core.store.models import stage_model
from regfit_core.store.repository import Repository
from regfit_core.warning_records import WarningRecord

# The models of accepted jobs may exceed the quota by this factor.
QUOTA_HEADROOM = 1.25
DAY_MS = 86_400_000


@dataclass(frozen=True)
class Lease:
    job_id: str
    token: str


@dataclass(frozen=True)
class Claim:
    lease: Lease
    attempt: int
    dataset: OpenedDataset
    spec: Document  # for JobType.parse_spec
    columns: list[str]


@dataclass(frozen=True)
class JobResult:
    outputs: Document = field(default_factory=dict)  # by the names in JobType.output_fields
    warnings: Sequence[WarningRecord] = ()
    models: Sequence[tuple[Model, Document | None]] = ()  # each with its plot data
    model_id: str | None = None  # the one of `models` that the job's document shows
    publish_as: str | None = None


@dataclass(frozen=True)
class PoolState:
    is_full: bool = False  # whether every process holds a lease
    is_faulty: bool = False
    frozen_leases: Collection[Lease] = ()


@dataclass(frozen=True)
class MaintenanceResult:
    revoked_leases: list[Lease]  # the caller's: cancelled, timed out, demoted or reassigned
    expired_job_ids: list[str]  # of any worker
    missing_task_counts: dict[JobQueue, int]  # queued jobs minus queued Celery messages
    next_job_ids: dict[JobQueue, str]  # of the queues that are not empty


@dataclass
class LeaseRepository(Repository):
    """Every call is idempotent, so it can be retried when its reply is lost."""

    _retention_days: int

    def claim_job(self, job_type: JobType, token: str, is_short: bool = False) -> Claim | None:
        """Leases the oldest job of one queue. `token` must be unique to the attempt."""
        reply = self._connection.run_script("claim_job", JobQueue(job_type, is_short).name, token)
        if reply is None:
            return None
        job_id, attempt, request, dataset = reply
        lease, request = Lease(job_id.decode(), token), decode_json(request)
        dataset = OpenedDataset(*dataset)
        return Claim(lease, int(attempt), dataset, request["spec"], request["columns"])

    def report_progress(self, lease: Lease, progress: float, outputs: Document) -> None:
        self._connection.run_script(
            "report_progress", lease.job_id, lease.token, float(progress), _encode_outputs(outputs)
        )

    def complete_job(self, lease: Lease, result: JobResult) -> bool:
        """Stores the models, publishes one and ends the job, atomically.

        Returns False if the lease was lost. Raises StoreFull if the models exceed the quota.
        """
        with self._begin_upload(headroom=QUOTA_HEADROOM) as upload:
            models = [argument for pair in result.models for argument in stage_model(upload, *pair)]
            reply = upload.run_script(
                "complete_job",
                lease.job_id,
                lease.token,
                upload.quota,
                result.model_id or "",
                result.publish_as or "",
                _encode_outputs(result.outputs),
                encode_json(result.warnings),
                *models,
            )
        return bool(reply)

    def fail_job(self, lease: Lease, error: RegfitError) -> bool:
        """Returns False if the lease was lost."""
        arguments = lease.job_id, lease.token, error.code, error.detail
        return bool(self._connection.run_script("fail_job", *arguments))

    def abandon_job(self, lease: Lease) -> None:
        """Requeues a job whose process died, or fails it if that was its last attempt."""
        self._connection.run_script("release_job", lease.job_id, lease.token, "died")

    def requeue_job(self, lease: Lease) -> None:
        """Requeues a job without counting this attempt."""
        self._connection.run_script("release_job", lease.job_id, lease.token, "stopped")

    def run_maintenance(
        self,
        worker_name: str,
        leases: Collection[Lease] = (),
        queues: Sequence[JobQueue] = (),
        pool: PoolState | None = None,
    ) -> MaintenanceResult:
        """Records a heartbeat, renews `leases`, enforces their timeouts and sweeps expired data.

        Call it several times a second: it writes only when something is due.
        """
        pool = pool or PoolState()
        revoked_tokens, expired_ids, missing_counts, next_ids = self._connection.run_script(
            "run_maintenance",
            worker_name,
            self._retention_days * DAY_MS,
            encode_json([queue.name for queue in queues]),
            encode_json(
                [vars(each) | {"is_frozen": each in pool.frozen_leases} for each in leases]
            ),
            encode_json({"is_full": pool.is_full, "is_faulty": pool.is_faulty}),
        )
        return MaintenanceResult(
            [lease for lease in leases if lease.token.encode() in revoked_tokens],
            [job_id.decode() for job_id in expired_ids],
            dict(zip(queues, missing_counts, strict=True)),
            {queue: id_.decode() for queue, id_ in zip(queues, next_ids, strict=True) if id_},
        )

    def deregister_worker(self, worker_name: str) -> None:
        self._connection.run_script("deregister_worker", worker_name)


def _encode_outputs(outputs: Document) -> bytes:
    """Each value is encoded separately, since Lua's JSON encoder would round its numbers."""
    return encode_json({name: encode_json(value).decode() for name, value in outputs.items()})
