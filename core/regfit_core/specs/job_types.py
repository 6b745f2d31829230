"""The registry of job types. Each is run by the module of its name in regfit_worker.tasks."""

from dataclasses import dataclass, fields
from typing import Any

from regfit_core.errors import InvalidInput
from regfit_core.specs.fit import FitSpec

SHORT_SUFFIX = ":short"


@dataclass(frozen=True)
class JobType:
    name: str
    spec_class: type[Any]  # a dataclass of JSON values, with a `timeout_s`
    summary_fields: tuple[str, ...]  # the fields of the spec that a job's document shows
    output_fields: tuple[str, ...]  # the lists that the handler writes to a job's document
    progress_fields: tuple[str, ...] = ()  # what it reports while it runs; otherwise None

    @property
    def task_name(self) -> str:
        return f"regfit.{self.name}_next"

    def parse_spec(self, stored: dict[str, Any]) -> Any:
        """Raises InvalidInput if a newer release stored a field that this one does not know."""
        if unknown := stored.keys() - {field.name for field in fields(self.spec_class)}:
            raise InvalidInput(
                "unsupported_spec",
                f"The worker does not support the options {sorted(unknown)} of a {self.name} job. "
                "Upgrade the workers, and submit the job again.",
            )
        return self.spec_class(**stored)


@dataclass(frozen=True)
class JobQueue:
    """Each job type has a short and a long queue. A job of unknown cost is long."""

    job_type: JobType
    is_short: bool = False

    @property
    def name(self) -> str:
        return self.job_type.name + (SHORT_SUFFIX if self.is_short else "")


FIT = JobType(
    "fit", FitSpec, ("kind", "target", "name"), ("candidates", "j_history"), ("current_candidate",)
)

JOB_TYPES = {job_type.name: job_type for job_type in (FIT,)}
