"""Validation of a target that holds class labels."""

from collections.abc import Sequence

from regfit_core.errors import InvalidInput
from regfit_core.specs.fit import FitSpec, Label
from regfit_core.tables.message_format import format_list, format_value
from regfit_core.tables.summary import MAX_CLASSES, ColumnSummary
from regfit_core.tables.table import normalize_label

_FEW_CLASSES = 10


def count_classes(
    spec: FitSpec, summary: ColumnSummary, values: list[Label] | None, row_count: int
) -> int:
    name = format_value(summary["name"])
    count = summary["distinct"] if values is None else len(values)
    if summary["type"] != "category" and _is_continuous(
        spec, values, row_count - summary["missing"]
    ):
        raise InvalidInput(
            "continuous_target",
            f"The target {name} looks continuous: it has {count or f'over {MAX_CLASSES}'} "
            f'different values. Use `"kind": "linear"` to predict a quantity. If they are '
            "classes, name the target in `categorical`.",
        )
    if count is None or count > MAX_CLASSES:
        raise InvalidInput(
            "too_many_classes",
            f"The target {name} has more than {MAX_CLASSES} classes. "
            "Group them, or choose another target.",
        )
    if values is not None:
        check_classes(spec, values)
    return count


def check_classes(spec: FitSpec, classes: Sequence[Label]) -> None:
    name = format_value(spec.target)
    if len(classes) < 2:
        raise InvalidInput(
            "one_class",
            f"The target {name} has only one class, {format_list(classes)}, in the rows that can "
            "be used. A logistic fit needs rows of at least two classes.",
        )
    if spec.positive is None:
        return
    if len(classes) > 2:
        raise InvalidInput(
            "invalid_positive",
            f"`positive` is for two classes, and the target {name} has {len(classes)}. "
            "Leave it out: every class gets a probability.",
        )
    if normalize_label(spec.positive) not in map(normalize_label, classes):
        raise InvalidInput(
            "invalid_positive",
            f"`positive` is {format_value(spec.positive)}, which is not a class of {name}. "
            f"The classes are {format_list(classes)}.",
        )


def _is_continuous(spec: FitSpec, values: list[Label] | None, row_count: int) -> bool:
    if spec.target in (spec.categorical or ()):
        return False
    if values is None:
        return True
    if len(values) <= 2:
        return False
    rows_per_value = row_count / len(values)
    if any(isinstance(value, float) for value in values):
        return len(values) > _FEW_CLASSES or rows_per_value < 3
    return rows_per_value < 5 if len(values) > _FEW_CLASSES else len(values) == row_count > 4
