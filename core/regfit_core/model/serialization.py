"""A model as one JSON file. It holds no training rows and no code."""

import math
from itertools import pairwise

import numpy as np
import orjson
from marshmallow import ValidationError

from regfit_core.basis.axes import DATE_PARTS
from regfit_core.basis.terms import count_coefficients
from regfit_core.errors import InvalidInput, Malformed
from regfit_core.limits import Limits, get_setting_name
from regfit_core.model.model import Document, Model
from regfit_core.model.schema import EXPORT_FORMAT, EXPORT_VERSION, ExportSchema
from regfit_core.tables.message_format import flatten_errors
from regfit_core.tables.table import normalize_label


def export_model(model: Model) -> bytes:
    exported = {"format": EXPORT_FORMAT, "format_version": EXPORT_VERSION, "model": model.document}
    if model.covariance_root is not None:
        exported["covariance_root"] = np.ascontiguousarray(model.covariance_root)
    return orjson.dumps(exported, option=orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_APPEND_NEWLINE)


def import_model(data: bytes, limits: Limits) -> Model:
    """Raises Malformed or InvalidInput, naming the field at fault."""
    try:
        exported = orjson.loads(data.removeprefix(b"\xef\xbb\xbf"))
    except orjson.JSONDecodeError as error:
        raise Malformed("invalid_json", f"The model file is not JSON: {error}.") from error
    if not isinstance(exported, dict) or exported.get("format") != EXPORT_FORMAT:
        raise _build_error("format", f"must be {EXPORT_FORMAT!r}. Send the file that /export gave")
    version = exported.get("format_version")
    if isinstance(version, int) and version > EXPORT_VERSION:
        raise InvalidInput(
            "newer_format",
            f"The model file has format version {version}, and this release reads up to "
            f"{EXPORT_VERSION}. Upgrade regfit.",
        )
    try:
        validated = ExportSchema().load(exported)
    except ValidationError as error:
        field, message = next(flatten_errors(error.messages))
        raise _build_error(field, f"is wrong: {message.rstrip('.')}") from error
    root = validated.get("covariance_root")
    model = Model.from_document(validated["model"], None if root is None else np.array(root, float))
    _check_inputs(model.inputs)
    _check_target(model)
    _check_shapes(model, limits)
    return model


def _check_inputs(inputs: list[Document]) -> None:
    _require(len({each["name"] for each in inputs}) == len(inputs), "inputs", "repeats a name")
    for index, each in enumerate(inputs):
        field = f"inputs.{index}"
        if each["type"] == "category":
            case_sensitive = each.get("case_sensitive", False)
            levels, shares = each.get("levels", []), each.get("shares", [])
            keys = {normalize_label(level, case_sensitive) for level in levels}
            is_valid = len(keys) == len(levels) == len(shares) > 0
            _require(is_valid, field, "needs distinct levels, with a share each")
        else:
            has_range = {"min", "mean", "max"} <= each.keys() and each["min"] <= each["max"]
            _require(has_range, field, "needs a mean, and min ≤ max")


def _check_target(model: Model) -> None:
    classes, has_classes = model.classes, model.family.has_classes
    keys = {normalize_label(label, model.target_format.case_sensitive) for label in classes}
    is_valid = len(keys) == len(classes) and (len(keys) >= 2 if has_classes else not keys)
    _require(is_valid, "classes", "must be two or more labels if logistic, and otherwise null")
    is_valid = model.positive in classes if len(classes) == 2 else model.positive is None
    _require(is_valid, "positive", "must be one of two classes, and otherwise null")
    is_category = model.target_format.type == "category"
    _require(is_category == has_classes, "target_format", "must be a category only if logistic")
    weights = model.weights_format
    _require(weights is None or weights.type == "number", "weights", "must be a number column")
    is_valid = (model.power is not None) == (model.kind == "tweedie")
    _require(is_valid, "power", "must be given for a tweedie model, and no other")
    extras = model.formats[len(model.inputs) :]
    is_valid = all(each.type == "number" for each in extras) and not (extras and classes[2:])
    _require(is_valid, "offset", "and exposure must be number columns, for at most two classes")
    _require(model.family.has_log_link or not model.exposure, "exposure", "needs a log link")
    baseline = model.baseline
    is_valid = len(baseline) == max(1, len(classes)) and (
        model.family.is_quadratic or min(baseline) > 0
    )
    _require(is_valid, "baseline", "must hold the mean, or a share for each class")


def _check_shapes(model: Model, limits: Limits) -> None:
    is_valid = model.degree <= limits.degree
    _require(is_valid, "degree", f"is above {limits.degree} ({get_setting_name('degree')})")
    is_spline = model.basis_name == "spline"
    _require(is_spline == (model.smooths is not None), "smooths", "must come with a spline basis")
    numeric_count = 0 if is_spline else len(model.numeric_inputs)
    other_count = _count_spline_terms(model) if is_spline else _count_further_terms(model)
    count = count_coefficients(numeric_count, model.degree, other_count, len(model.classes))
    if count > limits.coefficients:
        limit = f"{limits.coefficients:,} coefficients ({get_setting_name('coefficients')})"
        raise _build_error("model", f"has more than {limit}")

    shape = (len(model.classes), count // len(model.classes)) if model.classes[2:] else (count,)
    for field, values, expected in (
        ("terms", range(len(model.terms)), shape[-1:]),
        ("scaled.center", model.scaled["center"], (numeric_count,)),
        ("scaled.scale", model.scaled["scale"], (numeric_count,)),
        ("scaled.theta", model.scaled["theta"], shape),
        ("theta", model.theta, shape),
        ("standard_errors", model.standard_errors, shape),
        ("p_values", model.p_values, shape),
    ):
        actual = expected if values is None else np.shape(values)
        _require(actual == expected, field, f"has shape {actual}, but the inputs need {expected}")
    root, size = model.covariance_root, shape[-1]
    has_intervals = model.family.is_quadratic and model.residual and not is_spline
    if root is not None and not (has_intervals and root.shape == (size, size)):
        raise _build_error("covariance_root", f"must be {size} × {size}, for a linear model")


def _count_further_terms(model: Model) -> int:
    """A polynomial model's terms beside the monomials."""
    categories = {
        each["name"]: len(each["levels"]) - (model.lambda_ == 0)
        for each in model.inputs
        if each["type"] == "category"
    }
    count = sum(categories.values()) + sum(each.get("missing_term", 0) for each in model.inputs)
    # Without an intercept, the first category has no base level.
    count += bool(categories) and model.lambda_ == 0 and model.fit_intercept is False
    names = {each["name"] for each in model.inputs}
    for pair in model.interactions or ():
        _require(len(names.intersection(pair)) == 2, "interactions", "must pair two inputs")
        if model.degree == 1 or categories.keys() & pair:
            count += math.prod(categories.get(name, 1) for name in pair)
    return count


def _count_spline_terms(model: Model) -> int:
    by_name = {each["name"]: each for each in model.inputs}

    def measure_axis(axis: Document) -> int:
        _require(axis["input"] in by_name, "smooths", "names an unknown input")
        source, part, knots = by_name[axis["input"]], axis.get("part"), axis.get("knots", [])
        has_knots = source["type"] != "category" and part != "missing"
        is_valid = has_knots == bool(knots) and (part not in DATE_PARTS or source["type"] == "date")
        _require(is_valid, "smooths", "has an axis that does not suit its input's type")
        is_valid = all(a < b and b - knots[0] < math.inf for a, b in pairwise(knots))
        _require(is_valid, "smooths", "has knots that do not increase")
        return len(knots) or (2 if part else len(source["levels"]))

    return sum(math.prod(map(measure_axis, each["axes"])) for each in model.smooths or ())


def _require(condition: bool, field: str, problem: str) -> None:
    if not condition:
        raise _build_error(f"model.{field}", problem)


def _build_error(field: str, problem: str) -> InvalidInput:
    return InvalidInput("invalid_model", f"In the model file, {field} {problem}.")
