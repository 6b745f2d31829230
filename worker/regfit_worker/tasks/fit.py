"""The "fit" job type."""

from collections.abc import Sequence

from regfit_core.preparation.training_data import prepare_training_data
from regfit_core.specs.fit import FitSpec
from regfit_core.specs.job_types import FIT
from regfit_core.store import Document
from regfit_core.store.leases import JobResult
from regfit_core.warning_records import create_warning
from regfit_worker.celery_app import app
from regfit_worker.fitting.fit import fit_models
from regfit_worker.fitting.result import Candidate
from regfit_worker.runtime.job_runner import JobContext, SupervisedTask, run_next_job


@app.task(name=FIT.task_name, bind=True)  # type: ignore[untyped-decorator]
def fit_next(task: SupervisedTask, is_short: bool = False) -> Document | None:
    return run_next_job(task.store, task.lease_table, FIT, run_fit, is_short)


def run_fit(spec: FitSpec, job: JobContext) -> JobResult:
    table, summaries = job.load_table()
    data = prepare_training_data(spec, table, job.limits, summaries)
    del table  # Frees the columns that `data` does not share.

    def report_progress(done: float, history: Sequence[float], candidate: object) -> None:
        job.report_progress(done, j_history=history, current_candidate=candidate)

    result = fit_models(spec, data, job.limits, report_progress, job.deadline)
    best = result.candidates[result.best].model
    assert best is not None
    warnings = []
    if result.is_timed_out:
        message = (
            f"The search reached its timeout_s of {spec.timeout_s:g} s, so the model is the best "
            "candidate that it had finished. Raise timeout_s to finish the search."
        )
        warnings.append(create_warning("search_timed_out", message))
    if spec.name is not None and (result.is_timed_out or not best.document["converged"]):
        cause = "The search timed out" if result.is_timed_out else "The fit did not converge"
        message = f"{cause}, so its model is kept but not published as {spec.name!r}."
        warnings.append(create_warning("not_published", message))
    return JobResult(
        outputs={
            "candidates": [_describe_candidate(each) for each in result.candidates],
            "j_history": best.document["j_history"],
        },
        warnings=warnings,
        models=[(each.model, each.plot_data) for each in result.candidates if each.model],
        model_id=best.id,
        publish_as=None if warnings else spec.name,
    )


def _describe_candidate(candidate: Candidate) -> Document:
    model, error = candidate.model, candidate.error
    return {
        "model_id": model.id if model else None,
        "basis": model.basis_name if model else None,
        "degree": candidate.degree,
        "lambda": candidate.lambda_,
        "l1_ratio": candidate.l1_ratio,
        "norm_theta": model.document["norm_theta"] if model else None,
        "cv_loss": candidate.cv_loss,
        "error": {"code": error.code, "message": error.detail} if error else None,
    }
