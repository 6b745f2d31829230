"""Whether a column can be the target of a fit."""

from regfit_core.errors import InvalidInput
from regfit_core.families import get_family
from regfit_core.parsing.missing import normalize_labels, parse_missing_numbers
from regfit_core.specs.fit import FitSpec, Label
from regfit_core.tables.message_format import format_value
from regfit_core.tables.summary import ColumnSummary
from regfit_core.tables.table import normalize_label


def check_target(spec: FitSpec, target: ColumnSummary, row_count: int) -> int:
    """Reject a target that is invalid for the family. Returns the number of classes, if any."""
    name = format_value(target["name"])
    values = get_known_values(spec, target)
    if values == []:
        raise InvalidInput("no_rows", f"The target {name} is missing in every row.")
    return get_family(spec.kind).check_target(spec, target, values, row_count)


def get_known_values(spec: FitSpec, summary: ColumnSummary) -> list[Label] | None:
    """The column's values and stray words, less `missing_values`, if the summary lists them."""
    if summary["values"] is None:
        return None
    given = spec.missing_values or ()
    absent = normalize_labels((*given, *parse_missing_numbers(given)))
    words = [doubt["value"] for doubt in summary["doubts"] if doubt["code"] == "stray_word"]
    return [value for value in (*summary["values"], *words) if normalize_label(value) not in absent]
