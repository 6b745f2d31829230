"""The index, the lists, and the pages of a dataset, a job and a name."""

from flask import Blueprint, Response, abort, render_template, request, send_file

from regfit_core.model.model import Document
from regfit_core.samples import SAMPLES_DIRECTORY
from regfit_core.specs.options import list_options
from regfit_core.specs.reading import ReadOptions
from regfit_core.store import has_ended
from regfit_service.console.samples import SAMPLES
from regfit_service.middleware.context import get_context

_RECENT_JOB_COUNT = 5
_NAMES_PER_PAGE = 12
# The column issues that `missing_values` resolves.
_MISSING_VALUE_ISSUES = ("stray_word", "far_out_value", "suspect_value")

blueprint = Blueprint("pages", __name__)


@blueprint.get("/")
def show_index() -> str:
    recent = get_context().store.jobs.list_page(_RECENT_JOB_COUNT)["items"]
    return render_template("index.html", samples=SAMPLES, options=_list_form_options(), jobs=recent)


@blueprint.get("/samples/<name>.csv")
def download_sample(name: str) -> Response:
    if name not in SAMPLES:
        abort(404)
    return send_file(SAMPLES_DIRECTORY / f"{name}.csv")


@blueprint.get("/datasets")
def list_datasets() -> str:
    page = get_context().store.datasets.list_page(cursor=request.args.get("cursor"))
    return render_template("datasets.html", page=page)


@blueprint.get("/datasets/<dataset_id>")
def show_dataset(dataset_id: str) -> str:
    dataset = get_context().store.datasets.get(dataset_id)
    columns = dataset["columns"]
    usable = [column for column in columns if not column["left_out"]] or columns
    suspects: dict[object, Document] = {}
    ambiguous: dict[str, Document] = {}
    for column in columns:
        for issue in column["doubts"]:
            if issue["code"] in _MISSING_VALUE_ISSUES:
                suspects.setdefault(issue["value"], issue)
            else:
                ambiguous[column["name"]] = issue
    return render_template(
        "dataset.html",
        dataset=dataset,
        target=usable[-1],
        suspects=suspects,
        ambiguous=ambiguous,
        sample=SAMPLES.get(request.args.get("sample", "")),
    )


@blueprint.get("/jobs")
def list_jobs() -> str:
    page = get_context().store.jobs.list_page(cursor=request.args.get("cursor"))
    return render_template("jobs.html", page=page)


@blueprint.get("/jobs/<job_id>")
def show_job(job_id: str) -> str:
    job = get_context().store.jobs.get(job_id)
    return render_template("job.html", job=job, ended=has_ended(job))


@blueprint.get("/models")
def list_models() -> str:
    store = get_context().store
    return render_template(
        "models.html",
        page=store.models.list_page(cursor=request.args.get("cursor")),
        names=store.names.list_page(_NAMES_PER_PAGE, request.args.get("names")),
    )


@blueprint.get("/names/<name>")
def list_versions(name: str) -> str:
    store = get_context().store
    return render_template(
        "name.html",
        name=store.names.get(name),
        page=store.models.list_page(cursor=request.args.get("cursor"), name=name),
    )


def _list_form_options() -> list[Document]:
    return [
        {
            "name": option.key,
            "help": option.help.replace("Repeatable.", "Separate them with commas."),
            "choices": ("true", "false") if option.value_types == (bool,) else option.choices,
            "repeatable": option.is_list,
        }
        for option in list_options(ReadOptions)
        if not option.is_internal
    ]
