"""Whether the columns that a fit's options name can serve in those roles."""

from collections.abc import Collection, Mapping

from regfit_core.errors import InvalidInput
from regfit_core.families import get_family
from regfit_core.specs.fit import FitSpec
from regfit_core.specs.roles import ColumnRoles
from regfit_core.tables.message_format import format_value
from regfit_core.tables.summary import ColumnSummary


def check_column_roles(
    spec: FitSpec, summaries: Mapping[str, ColumnSummary], inputs: Collection[str], class_count: int
) -> None:
    by_option = ColumnRoles(spec).by_option
    check_named_inputs(spec, inputs)
    for option in ("monotone", "time_column"):
        for name in by_option[option]:
            if summaries[name]["type"] == "category" or name in by_option["categorical"]:
                raise InvalidInput(
                    "column_conflict",
                    f"`{option}` names {format_value(name)}, which is a category and has no "
                    "order. It needs a column of numbers or dates.",
                )
    if spec.exposure and not get_family(spec.kind).has_log_link:
        raise InvalidInput(
            "conflicting_options",
            f"`exposure` needs a log link, not the kind {spec.kind!r}. Use `offset`.",
        )
    for option in ("exposure", "offset"):
        for name in by_option[option]:
            if summaries[name]["type"] != "number" or name in by_option["categorical"]:
                message = f"`{option}` names {format_value(name)}, which does not hold numbers."
                raise InvalidInput("column_conflict", f"{message} See `column_types`.")
    for option in ("offset", "monotone", "bounds"):
        if getattr(spec, option) and class_count > 2:
            raise InvalidInput(
                "conflicting_options",
                f"`{option}` needs a numeric target or two classes, and there are {class_count}.",
            )


def check_named_inputs(spec: FitSpec, inputs: Collection[str]) -> None:
    by_option = ColumnRoles(spec).by_option
    for option in ("interactions", "monotone"):
        for name in by_option[option]:
            if name not in inputs:
                raise InvalidInput(
                    "column_conflict",
                    f"`{option}` names {format_value(name)}, which is not an input of this fit. "
                    "Check `features` and `exclude`, and that the column has values.",
                )
