"""Classifies a cell as a value, a word or a missing marker."""

from regfit_core.parsing.tokens.dates import is_date
from regfit_core.parsing.tokens.numbers import is_number

_SPREADSHEET_ERRORS = {"#n/a", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!", "#nv"}
_PUNCTUATION = {"?", "??", ".", "..", "...", "…", "-", "--", "---", "–", "—", "***", "****"}
_NOT_AVAILABLE = {"na", "n/a", "n.a.", "n.a", "<na>", "nan", "nat", "null", "(null)", "\\n"}

MISSING_LABELS = frozenset({"", "(blank)"} | _SPREADSHEET_ERRORS | _PUNCTUATION | _NOT_AVAILABLE)
# Among labels these may be real levels: a garage of type "None", a cause that is "unknown".
MISSING_NUMBERS = MISSING_LABELS | {"none", "nil", "missing", "unknown", "-nan", "*", "**"}


def is_value(cell: str) -> bool:
    return is_number(cell) or is_date(cell)


def is_word(cell: str) -> bool:
    return cell.casefold() not in MISSING_NUMBERS and not is_value(cell)
