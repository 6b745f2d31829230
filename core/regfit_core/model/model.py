"""A fitted model: its typed fields, their JSON document, and the arrays that scoring needs."""

from collections.abc import Mapping
from dataclasses import MISSING, dataclass, fields
from functools import cached_property
from typing import Any, NotRequired, TypedDict

import numpy as np
from numpy.typing import NDArray

from regfit_core.basis.basis import Basis
from regfit_core.basis.splines import SplineBasis
from regfit_core.basis.terms import Floats
from regfit_core.families import get_family
from regfit_core.families.base import Family
from regfit_core.families.metrics import Metrics
from regfit_core.model.levels import LevelIndex
from regfit_core.specs.fit import Direction, Kind, Label, MissingPolicy, Solver, WeightType
from regfit_core.tables.table import ColumnFormat, normalize_label
from regfit_core.warning_records import WarningRecord

Document = dict[str, Any]
# A number per term; for three or more classes, one such list per class.
PerTerm = list[float] | list[list[float]]

# An upper estimate of the memory of one coefficient, term name or iteration.
_BYTES_PER_ENTRY = 200
_FORMAT_DEFAULTS = {field.name: field.default for field in fields(ColumnFormat)}


class ScaledEquation(TypedDict):
    center: list[float]
    scale: list[float]
    theta: PerTerm


class MetricSets(TypedDict):
    train: Metrics
    cv: Metrics | None
    baseline: Metrics


class Residual(TypedDict):
    standard_deviation: float
    degrees_of_freedom: float


class Validation(TypedDict):
    method: str
    folds: int
    column: str | None


PathPoint = TypedDict(
    "PathPoint",
    {
        "degree": int,
        "lambda": float,
        "cv_loss": float | None,
        "norm_theta": float | None,
        "l1_ratio": NotRequired[float],
    },
)


@dataclass(frozen=True, eq=False, kw_only=True)
class Model:
    """The fields of ModelSchema. Those with a default are absent from the document when None.

    `covariance_root` is R with Var(fitted value) = ‖Rφ‖², for models that give intervals.
    """

    id: str
    name: str | None
    version: int | None
    created_at: str
    kind: Kind
    target: str
    target_format: ColumnFormat
    inputs: list[Document]
    classes: list[Label]
    positive: Label | None
    degree: int
    lambda_: float
    standardize: bool
    missing: MissingPolicy
    solver: Solver
    row_count: int
    terms: list[str]
    theta: PerTerm
    scaled: ScaledEquation
    norm_theta: float
    j_history: list[float]
    cost: float
    converged: bool
    iterations: int
    effective_degrees_of_freedom: float | None
    folds: int | None
    cv_loss: float | None
    path: list[PathPoint]
    baseline: list[float]
    metrics: MetricSets
    importance: dict[str, float]
    warnings: list[WarningRecord]
    # Models of export format 1 have none of the next three fields.
    basis_name: str | None = None
    interactions: list[list[str]] | None = None
    validation: Validation | None = None
    smooths: list[Document] | None = None
    monotone: dict[str, Direction] | None = None
    l1_ratio: float | None = None
    bounds: dict[str, list[float | None]] | None = None
    fit_intercept: bool | None = None
    power: float | None = None
    exposure: ColumnFormat | None = None
    offset: ColumnFormat | None = None
    dispersion: float | None = None
    relativities: dict[str, float] | None = None
    weights_format: ColumnFormat | None = None
    weight_type: WeightType | None = None
    class_weight: str | None = None
    standard_errors: PerTerm | None = None
    p_values: PerTerm | None = None
    residual: Residual | None = None
    covariance_root: Floats | None = None

    @classmethod
    def from_document(cls, document: Document, covariance_root: Floats | None = None) -> Model:
        """`document` is not validated. It is kept as the model's, with any unknown fields."""
        values: Document = {name: document.get(key) for name, key in _DOCUMENT_KEYS.items()}
        values["classes"] = values["classes"] or []
        for name in ("target_format", "weights_format", "exposure", "offset"):
            values[name] = values[name] and _parse_format(values[name])
        model = cls(**values, covariance_root=covariance_root)
        vars(model)["document"] = document
        return model

    @cached_property
    def document(self) -> Document:
        """The JSON that is stored, exported and served."""
        document = {
            key: serialize_format(value) if isinstance(value, ColumnFormat) else value
            for name, key in _DOCUMENT_KEYS.items()
            if (value := getattr(self, name)) is not None or name in _REQUIRED_FIELDS
        }
        return document | {"classes": self.classes or None, "validation": self.validation}

    def replace_identity(self, **identity: str | int | None) -> Model:
        """A copy with another `id`, `name` or `version`."""
        return Model.from_document(self.document | identity, self.covariance_root)

    @property
    def nbytes(self) -> int:
        entry_count = self.coefficients.size + len(self.j_history) + 100
        root_bytes = 0 if self.covariance_root is None else self.covariance_root.nbytes
        return entry_count * _BYTES_PER_ENTRY + root_bytes

    @cached_property
    def family(self) -> Family:
        return get_family(self.kind).bind_power(self.power)

    @cached_property
    def formats(self) -> tuple[ColumnFormat, ...]:
        """The columns that scoring reads: the inputs, then any exposure and offset."""
        return (*map(_parse_format, self.inputs), *filter(None, (self.exposure, self.offset)))

    @cached_property
    def numeric_inputs(self) -> list[int]:
        return [i for i, entry in enumerate(self.inputs) if entry["type"] != "category"]

    @cached_property
    def level_indexes(self) -> dict[int, LevelIndex]:
        """By the index of each category input."""
        return {
            index: LevelIndex(entry["levels"], self.formats[index].case_sensitive)
            for index, entry in enumerate(self.inputs)
            if entry["type"] == "category"
        }

    @cached_property
    def basis(self) -> Basis | SplineBasis:
        if self.smooths is not None:
            return SplineBasis.deserialize(self.inputs, self.smooths)
        return Basis.from_inputs(
            self.inputs,
            self.degree,
            self.scaled,
            self.interactions or (),
            self.fit_intercept is not False,
        )

    @cached_property
    def free_terms(self) -> NDArray[np.intp]:
        return self.basis.list_free_terms(with_base_levels=self.lambda_ > 0)

    @cached_property
    def coefficients(self) -> Floats:
        """One row for a number or two classes, else a row per class; 0 for each base level."""
        values = np.array(self.scaled["theta"], float, ndmin=2)
        coefficients = np.zeros((len(values), self.basis.width))
        coefficients[:, self.free_terms] = values
        return coefficients

    @cached_property
    def score_order(self) -> list[int]:
        return get_score_order(self.classes, self.positive)

    @cached_property
    def labels(self) -> NDArray[Any]:
        """The classes in score order. Labels of mixed or very long types stay Python objects."""
        labels = [self.classes[i] for i in self.score_order]
        is_uniform = len({type(label) for label in labels}) == 1 and not isinstance(labels[0], str)
        return np.array(labels, dtype=None if is_uniform else object)


_RENAMED_FIELDS = {
    "basis_name": "basis",
    "lambda_": "lambda",
    "row_count": "rows",
    "weights_format": "weights",
}
_DOCUMENT_KEYS = {
    each.name: _RENAMED_FIELDS.get(each.name, each.name)
    for each in fields(Model)
    if each.name != "covariance_root"
}
_REQUIRED_FIELDS = {each.name for each in fields(Model) if each.default is MISSING}


def get_score_order(classes: list[Label], positive: Label | None) -> list[int]:
    """The class indexes in the order of the scores: sorted, but with the positive class last."""
    if len(classes) == 2 and positive is not None:
        case_sensitive = normalize_label(classes[0]) == normalize_label(classes[1])
        if normalize_label(positive, case_sensitive) == normalize_label(classes[0], case_sensitive):
            return [1, 0]
    return list(range(len(classes)))


def serialize_format(column: ColumnFormat) -> Document:
    """The JSON form of a column's format, without the fields that have their default."""
    return {
        name: list(value) if isinstance(value, tuple) else value
        for name, default in _FORMAT_DEFAULTS.items()
        if (value := getattr(column, name)) != default
    }


def _parse_format(entry: Mapping[str, Any]) -> ColumnFormat:
    values: Document = {
        name: tuple(value) if isinstance(value, list) else value
        for name, value in entry.items()
        if name in _FORMAT_DEFAULTS
    }
    if "min" in entry:
        values["training_range"] = entry["min"], entry["max"]
    return ColumnFormat(**values)
