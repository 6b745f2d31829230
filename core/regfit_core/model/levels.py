"""Maps the labels of a column that is scored to a model's levels."""

from collections.abc import Sequence

import numpy as np

from regfit_core.basis.terms import UNSEEN_CODE, Codes
from regfit_core.errors import InvalidInput
from regfit_core.parsing.tokens.numbers import parse_number
from regfit_core.specs.fit import Label
from regfit_core.tables.message_format import format_list, format_value
from regfit_core.tables.table import MISSING_CODE, Column, normalize_label


class LevelIndex:
    """Matches by normalized label. A number also matches the one level that parses to it: 02134."""

    def __init__(self, levels: Sequence[Label], case_sensitive: bool) -> None:
        self._case_sensitive = case_sensitive
        codes = {normalize_label(level, case_sensitive): code for code, level in enumerate(levels)}
        keys_by_number: dict[str, list[str]] = {}
        for key in codes:
            if (number := parse_number(key)) is not None and abs(number) < 2**53:
                keys_by_number.setdefault(normalize_label(number), []).append(key)
        self._codes = {
            n: codes[keys[0]] for n, keys in keys_by_number.items() if len(keys) == 1
        } | codes
        self._ambiguous = {number: keys for number, keys in keys_by_number.items() if len(keys) > 1}

    def encode(self, column: Column) -> Codes:
        """The model's code for each row, or MISSING_CODE, or UNSEEN_CODE."""
        codes = [self._find_code(column.name, label) for label in column.levels]
        encoded: Codes = np.array([*codes, MISSING_CODE], np.int32)[column.values]
        return encoded

    def _find_code(self, name: str, label: Label) -> int:
        key = normalize_label(label, self._case_sensitive)
        if key in self._ambiguous and not (isinstance(label, str) and key in self._codes):
            raise InvalidInput(
                "ambiguous_level",
                f"Column {format_value(name)} has {format_value(label)}, which matches the levels "
                f"{format_list(self._ambiguous[key])}. Send one of them as text.",
            )
        return self._codes.get(key, UNSEEN_CODE)
