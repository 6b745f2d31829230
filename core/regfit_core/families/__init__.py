"""Target distributions. A new one is a subclass of Family, and an entry in `specs.kinds.KINDS`."""

from functools import cache
from pkgutil import resolve_name
from typing import TYPE_CHECKING

from regfit_core.specs.kinds import KINDS

if TYPE_CHECKING:
    from regfit_core.families.base import Family


@cache
def get_family(kind: str) -> Family:
    """Imports the family's module, and NumPy with it, on first use."""
    family: Family = resolve_name(KINDS[kind].family)(kind)
    return family
