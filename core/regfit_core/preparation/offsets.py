"""What the columns `exposure` and `offset` add to θᵀφ."""

import numpy as np

from regfit_core.basis.terms import Floats
from regfit_core.errors import InvalidInput
from regfit_core.tables.message_format import format_row_number, format_value
from regfit_core.tables.table import Column


def compute_offsets(exposure: Column | None, offset: Column | None) -> Floats | None:
    """NaN where a cell is missing. Raises InvalidInput for an exposure that is not positive."""
    if exposure is None:
        return offset.values if offset else None
    if (is_invalid := exposure.values <= 0).any():
        row = int(is_invalid.argmax())
        raise InvalidInput(
            "invalid_exposure",
            f"The exposure {format_value(exposure.name)} is "
            f"{format_value(float(exposure.values[row]))} in {format_row_number(row)}. It must be "
            "above 0: correct or remove such rows.",
        )
    return np.asarray(np.log(exposure.values) + (offset.values if offset else 0.0))
