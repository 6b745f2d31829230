"""Selects a fit's inputs from the column summaries alone."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

from regfit_core.basis.monomials import get_monomials
from regfit_core.basis.terms import count_coefficients, count_terms
from regfit_core.errors import InvalidInput
from regfit_core.families import get_family
from regfit_core.limits import Limits, get_setting_name
from regfit_core.parsing.missing import normalize_labels, parse_missing_numbers
from regfit_core.preparation.column_roles import check_column_roles
from regfit_core.preparation.target import check_target, get_known_values
from regfit_core.specs.conflicts import check_option_conflicts
from regfit_core.specs.fit import FitSpec
from regfit_core.specs.roles import ColumnRoles
from regfit_core.tables.column_transforms import WARNING_CODES
from regfit_core.tables.message_format import format_count, format_value, suggest_name
from regfit_core.tables.summary import ColumnSummary, has_digit
from regfit_core.tables.table import ColumnIssue, normalize_label
from regfit_core.warning_records import WarningRecord, create_warning

# A fit that forms the whole Hessian uses a larger category only if it is named.
_MAX_DENSE_LEVELS = 1_000


@dataclass(frozen=True)
class FeatureSelection:
    inputs: list[str]
    warnings: list[WarningRecord]


def select_features(
    spec: FitSpec, summaries: Sequence[ColumnSummary], rows: int, limits: Limits
) -> FeatureSelection:
    by_name = {summary["name"]: summary for summary in summaries}
    check_option_conflicts(spec)
    _check_names(spec, by_name)
    inputs, warnings = _choose_inputs(spec, by_name)
    weights = [] if spec.weights is None else [by_name[spec.weights]]
    offsets = [by_name[name] for name in (spec.exposure, spec.offset) if name]
    categorical = set(spec.categorical or ())
    for summary in (by_name[spec.target], *inputs, *weights, *offsets):
        warnings += _resolve_issues(spec, summary, summary["name"] in categorical)
    classes = check_target(spec, by_name[spec.target], rows)
    check_column_roles(spec, by_name, [summary["name"] for summary in inputs], classes)
    for summary in weights:
        _check_weights(spec, summary)
    for summary in inputs:
        # A row with no target, or with a weight of zero, is left out whatever else it lacks.
        is_certain = not weights and summary["missing"] > by_name[spec.target]["missing"]
        if spec.missing == "error" and is_certain:
            raise build_missing_cell_error(summary["name"], format_count(summary["missing"], "row"))
    levels = {
        summary["name"]: len(get_known_values(spec, summary) or ()) or summary["distinct"] or 1
        for summary in inputs
        if summary["type"] == "category" or summary["name"] in categorical
    }
    check_coefficient_count(spec, len(inputs) - len(levels), levels, classes, limits)
    _check_bounded_terms(spec, inputs, levels)
    return FeatureSelection([summary["name"] for summary in inputs], warnings)


def check_coefficient_count(
    spec: FitSpec, numeric: int, levels: dict[str, int], classes: int, limits: Limits
) -> None:
    """A searched degree is checked at 1: the search itself stops at the limit."""
    requested = spec.degree
    degree = (
        max(requested) if isinstance(requested, list) else 1 if requested == "auto" else requested
    )
    level_count = sum(levels.values())
    for pair in spec.named_pairs:
        level_count += math.prod(levels.get(name, 1) for name in pair)
    coefficients = count_coefficients(numeric, degree, level_count, classes)
    # Above degree 1 or through the origin, the change of basis is a matrix over the monomials.
    has_basis_change = degree > 1 or any(term == "1" for term, _, _ in spec.list_bounds())
    needs_hessian = _needs_hessian(spec) or (
        has_basis_change and count_terms(numeric, degree) > limits.dense_coefficients
    )
    is_dense = spec.basis != "spline" and needs_hessian
    is_dense &= limits.dense_coefficients < limits.coefficients
    setting = "dense_coefficients" if is_dense else "coefficients"
    if is_dense and coefficients <= limits.dense_coefficients:
        _check_fold_count(spec, coefficients, limits)
    if coefficients <= (limit := getattr(limits, setting)):
        return
    remedy = "Lower `degree`, or choose fewer inputs with `features`."
    if levels and level_count > count_terms(numeric, degree):
        widest = max(levels, key=levels.__getitem__)
        remedy = (
            f"Column {format_value(widest)} has {levels[widest]:,} levels: put it in `exclude`."
        )
    if is_dense and degree == 1 and spec.basis == "polynomial":
        remedy += (
            " The limit is higher with an intercept, λ > 0, and no `solver` or `interactions`."
        )
    raise InvalidInput(
        "too_many_coefficients",
        f"At degree {degree} the model would have {coefficients:,} coefficients, and the limit is "
        f"{limit:,} ({get_setting_name(setting)}). {remedy}",
    )


def _check_fold_count(spec: FitSpec, coefficients: int, limits: Limits) -> None:
    """Each fold holds a Hessian. Together they may take what 5 folds take at the limit."""
    max_folds = 5 * limits.dense_coefficients**2 // coefficients**2
    if spec.folds and spec.folds > max_folds:
        raise InvalidInput(
            "too_many_coefficients",
            f"Each fold would hold a Hessian of {coefficients:,} coefficients, so `folds` can be "
            f"at most {max_folds} ({get_setting_name('dense_coefficients')}). Lower `folds`, or "
            "use λ > 0 with no `solver` or `interactions`.",
        )


def _needs_hessian(spec: FitSpec) -> bool:
    lambdas = spec.lambda_ if isinstance(spec.lambda_, list) else [spec.lambda_]
    return spec.basis != "spline" and bool(0 in lambdas or spec.solver or spec.named_pairs)


def _check_bounded_terms(
    spec: FitSpec, inputs: Sequence[ColumnSummary], levels: dict[str, int]
) -> None:
    """The fit checks what a summary cannot tell: products, and levels that are not listed."""
    if not spec.bounds:
        return
    degrees = spec.degree if isinstance(spec.degree, list) else [spec.degree]
    degree = min(1 if each == "auto" else int(each) for each in degrees)
    numeric = [each["name"] for each in inputs if each["name"] not in levels]
    terms, prefixes = dict.fromkeys(get_monomials(len(numeric), degree).format_names(numeric)), []
    for summary in inputs:
        name, values = summary["name"], get_known_values(spec, summary)
        if spec.missing_policy == "indicator":
            terms[f"missing({name})"] = None
        if name in levels:
            terms |= dict.fromkeys(f"{name}={value}" for value in values or ())
            prefixes += [] if values else [f"{name}="]
    for term in spec.bounds:
        is_product = spec.named_pairs and "*" in term
        if not (term in terms or is_product or term.startswith(tuple(prefixes))):
            raise InvalidInput(
                "unknown_term",
                f"`bounds` names {format_value(term)}, which is not a term at degree {degree}. "
                + suggest_name(term, terms, "terms"),
            )


def build_missing_cell_error(name: str, where: str) -> InvalidInput:
    return InvalidInput(
        "missing_cells",
        f'Column {format_value(name)} is missing in {where}, and `missing` is "error". '
        'Fill the cells, or set `missing` to "impute" or "drop".',
    )


def build_issue_error(issue: ColumnIssue) -> InvalidInput:
    """The error for a blocking issue, naming the field that resolves it."""
    setting = f'`"missing_values": [{format_value(issue["value"])}]`'
    remedy = {
        "stray_word": f" Correct the cell, or send {setting} if it means missing, "
        "or name the column in `categorical` if it holds labels.",
        "far_out_value": f" Send {setting} if it does, or "
        f'`"literal_values": [{format_value(issue["value"])}]` if it is real.',
    }
    return InvalidInput(issue["code"], issue["message"] + remedy.get(issue["code"], ""))


def _check_names(spec: FitSpec, by_name: dict[str, ColumnSummary]) -> None:
    fields = ColumnRoles(spec).by_option
    for field, names in fields.items():
        for name in names:
            if name not in by_name:
                raise InvalidInput(
                    "unknown_column",
                    f"`{field}` names {format_value(name)}, which is not a column. "
                    + suggest_name(name, list(by_name)),
                )
    clashes = [("target", "weights"), ("target", "features"), ("weights", "categorical")]
    clashes += [("target", "group_column"), ("target", "time_column"), ("exposure", "offset")]
    clashes += product(("exposure", "offset"), ("target", "features"))
    if not get_family(spec.kind).has_classes:
        clashes.append(("target", "categorical"))
    for first, second in clashes:
        if both := set(fields[first]) & set(fields[second]):
            raise InvalidInput(
                "column_conflict",
                f"Column {format_value(both.pop())} is in both `{first}` and `{second}`. "
                f"Take it out of `{second}`.",
            )


def _choose_inputs(
    spec: FitSpec, by_name: dict[str, ColumnSummary]
) -> tuple[list[ColumnSummary], list[WarningRecord]]:
    if spec.features == []:
        raise InvalidInput(
            "no_inputs", "`features` is empty. Name a column, or omit it to use every usable one."
        )
    excluded = set(spec.exclude or ())
    if spec.features is None:
        excluded.update(ColumnRoles(spec).reserved)
    names = by_name if spec.features is None else dict.fromkeys(spec.features)
    offered = [by_name[name] for name in names if name not in excluded]
    if _needs_hessian(spec):
        offered = [_leave_out_many_levels(summary) for summary in offered]
    requested = {*(spec.features or ()), *(spec.categorical or ()), *(spec.monotone or ())}
    requested.update(name for pair in spec.named_pairs for name in pair)
    inputs = [
        s for s in offered if s["distinct"] != 0 and (s["name"] in requested or not s["left_out"])
    ]
    if not inputs:
        # With no other input, fall back to a row counter or a few words.
        inputs = [s for s in offered if s["min"] is not None]
        inputs = inputs or [s for s in offered if not all(map(has_digit, s["values"] or ()))]
    used = {summary["name"] for summary in inputs}
    reasons = [
        f"Column {format_value(s['name'])} is left out: {s['left_out']}."
        + (" Name it in `features` to use it." if s["distinct"] != 0 else "")
        for s in offered
        if s["name"] not in used
    ]
    if not inputs:
        explanation = " ".join(reasons[:3]) or "Send at least one column beside the target."
        if any(summary["type"] == "category" for summary in offered):
            explanation += " If it holds numbers or dates, rewrite them or set `column_types`."
        raise InvalidInput("no_inputs", f"No column is left to fit on. {explanation}")
    return inputs, [create_warning("column_left_out", reason) for reason in reasons]


def _leave_out_many_levels(summary: ColumnSummary) -> ColumnSummary:
    if summary["left_out"] or (count := summary["distinct"] or 0) <= _MAX_DENSE_LEVELS:
        return summary
    reason = f"its {count:,} levels need λ > 0, and no `solver` or `interactions`"
    return {**summary, "left_out": reason}


def _resolve_issues(
    spec: FitSpec, summary: ColumnSummary, categorical: bool
) -> list[WarningRecord]:
    """Raises the first blocking issue that `spec` does not resolve, and returns the warnings."""
    given = spec.missing_values or ()
    declared_missing = (
        normalize_labels((*given, *parse_missing_numbers(given))) if summary["doubts"] else set()
    )
    literal = parse_missing_numbers(spec.literal_values or ()) if summary["doubts"] else []
    warnings = []
    for issue in summary["doubts"]:
        code = issue["code"]
        is_sentinel_issue = code in ("far_out_value", "suspect_value")
        is_real = spec.missing_values == [] or issue["value"] in literal
        if normalize_label(issue["value"]) in declared_missing or (is_sentinel_issue and is_real):
            continue
        if categorical and (is_sentinel_issue or code in ("stray_word", "ambiguous_comma")):
            continue
        if code not in ("suspect_value", *WARNING_CODES):
            raise build_issue_error(issue)
        remedy = " It is used as a number; if it means missing, list it in `missing_values`."
        warnings.append(
            create_warning(code, issue["message"] + (remedy if is_sentinel_issue else ""))
        )
    return warnings


def _check_weights(spec: FitSpec, summary: ColumnSummary) -> None:
    name, minimum = format_value(summary["name"]), summary["min"]
    if summary["type"] != "number":
        raise InvalidInput(
            "invalid_weights", f"The weights in {name} must be numbers. See `column_types`."
        )
    if (
        minimum is not None
        and minimum < 0
        and minimum not in parse_missing_numbers(spec.missing_values or ())
    ):
        raise build_negative_weight_error(summary["name"], minimum)
    if not summary["max"]:
        raise InvalidInput("invalid_weights", f"No weight in {name} is above zero. Some must be.")


def build_negative_weight_error(name: str, weight: float) -> InvalidInput:
    return InvalidInput(
        "invalid_weights",
        f"The weights in {format_value(name)} include {format_value(weight)}. A weight cannot be "
        "negative.",
    )
