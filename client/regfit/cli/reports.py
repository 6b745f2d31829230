"""Prints models, jobs and metrics as text."""

from collections.abc import Mapping, Sequence

from regfit.cli.output import Document, format_cell, print_result, print_table, print_warnings
from regfit_core.model.description import format_basis, format_validation, has_single_lambda
from regfit_core.tables.message_format import format_count

MAX_PRINTED_TERMS = 30
_METRIC_LABELS = {
    "rmse": "RMSE",
    "mae": "MAE",
    "r2": "R²",
    "auc": "AUC",
    "d2": "D²",
    "gini": "Gini",
}


def format_metric(name: str) -> str:
    return _METRIC_LABELS.get(name, name.replace("_", " "))


def format_model_ref(model: Document) -> str:
    return f"{model['name']}@{model['version']}" if model["name"] else str(model["id"])


def print_job_result(job: Document) -> None:
    if len(job["candidates"]) > 1:
        print_candidates(job)
        print_result()
    if job["model"]:
        print_model(job["model"], MAX_PRINTED_TERMS)


def print_candidates(job: Document) -> None:
    def format_note(candidate: Document) -> str:
        if error := candidate["error"]:
            return f"failed: {error['code']}"
        return "best" if candidate["model_id"] == job["model_id"] else ""

    keys = ("lambda", "norm_theta", "cv_loss")
    print_table(
        ["model", "basis", "λ", "‖θ‖", "CV loss", ""],
        [
            [item["model_id"], _format_settings(item), *map(item.get, keys), format_note(item)]
            for item in job["candidates"]
        ],
    )


def print_model(model: Document, max_terms: int | None = None) -> None:
    id_suffix = f" ({model['id']})" if model["name"] else ""
    print_result(f"Model {format_model_ref(model)}{id_suffix}", bold=True)
    scaled = " on standardized inputs" if model["standardize"] else ""
    penalty = (
        f"λ = {format_cell(model['lambda'])}" if has_single_lambda(model) else "λ for each smooth"
    )
    print_result(
        f"{model['kind'].capitalize()} fit of {model['target']} to {model['rows']:,} rows, "
        f"{_format_settings(model)}, {penalty}{scaled}"
    )
    details = [f"{key}: {model[key]['name']}" for key in ("exposure", "offset") if model.get(key)]
    details += [f"{k}: {format_cell(model[k])}" for k in ("power", "dispersion") if model.get(k)]
    if details:
        print_result(", ".join(details))
    if model["metrics"]["cv"]:
        print_result(f"Validated by {format_validation(model)}")
    outcome = "converged in" if model["converged"] else "NOT converged after"
    cost, norm = format_cell(model["cost"]), format_cell(model["norm_theta"])
    print_result(f"J = {cost}, ‖θ‖ = {norm}, {outcome} {format_count(model['iterations'], 'step')}")
    if model["positive"] is not None:
        print_result(f"Probabilities are for {model['target']} = {format_cell(model['positive'])}")
    print_result()
    labels = {"train": "train", "cv": "cross-validated", "baseline": "baseline"}
    print_metrics({label: model["metrics"][key] for key, label in labels.items()})
    if len(model["importance"]) > 1:
        print_result()
        ranked = sorted(model["importance"].items(), key=lambda pair: -pair[1])
        print_table(["input", "importance"], ranked[:max_terms])
    print_result()
    if model.get("basis") == "spline":
        keys = ("name", "lambda", "effective_degrees_of_freedom")
        smooths = [[each[key] for key in keys] for each in model["smooths"]]
        _print_rows(model, ["smooth", "λ", "degrees of freedom"], smooths, max_terms)
    else:
        _print_coefficients(model, max_terms)
    if relativities := model.get("relativities"):
        print_result()
        _print_rows(model, ["level", "relativity"], list(relativities.items()), max_terms)


def print_metrics(metric_sets: Mapping[str, Document | None]) -> None:
    measured = {heading: values for heading, values in metric_sets.items() if values}
    first = next(iter(measured.values()))
    rows = [
        [format_metric(name), *(values.get(name) for values in measured.values())]
        for name in first
        if name != "confusion_matrix"
    ]
    print_table(["metric", *measured], rows)


def print_job_warnings(job: Document) -> None:
    print_warnings(job["warnings"])
    for candidate in job["candidates"]:
        if error := candidate["error"]:
            prefix = f"At {_format_settings(candidate)} and λ = {format_cell(candidate['lambda'])}"
            print_warnings([{"code": error["code"], "message": f"{prefix}: {error['message']}"}])
    print_warnings(job["model"]["warnings"] if job["model"] else [])


def _format_settings(fit: Document) -> str:
    ratio = f", L1 ratio {format_cell(fit['l1_ratio'])}" if fit.get("l1_ratio") else ""
    return format_basis(fit) + ratio


def _print_coefficients(model: Document, max_terms: int | None) -> None:
    columns = {"term": model["terms"]}
    if len(model["classes"] or ()) > 2:
        for label, theta in zip(model["classes"], model["theta"], strict=True):
            columns[f"θ for {format_cell(label)}"] = theta
    else:
        columns["θ"] = model["theta"]
        headers = {"standard_errors": "standard error", "p_values": "p-value"}
        columns |= {header: model[key] for key, header in headers.items() if key in model}
    _print_rows(model, list(columns), list(zip(*columns.values(), strict=True)), max_terms)


def _print_rows(
    model: Document, headers: list[str], rows: Sequence[Sequence[object]], max_terms: int | None
) -> None:
    print_table(headers, rows[:max_terms])
    if max_terms and (omitted := len(rows) - max_terms) > 0:
        print_result(f"… and {omitted:,} more: regfit models show {format_model_ref(model)}")
