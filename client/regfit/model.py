"""A fitted model, on a server or loaded from an exported file."""

import os
from pathlib import Path
from typing import Any, Unpack

import numpy as np
from numpy.typing import NDArray

from regfit.connection import Connection, Document
from regfit.data.payloads import build_scoring_payload
from regfit.data.sources import DEFAULT_READING, Data
from regfit.errors import InvalidInput, RegfitError, emit_warnings
from regfit.images import PlotImage, PlotOptions
from regfit.registry import Models
from regfit.scorers import UNLIMITED, Floats, OfflineScorer, Scores, ServerScorer
from regfit_core.model.description import format_basis
from regfit_core.model.evaluation import EvaluationColumns
from regfit_core.model.model import Model as CoreModel
from regfit_core.specs.fit import Kind, Label
from regfit_core.specs.reading import ReadOptions
from regfit_core.warning_records import WarningRecord


class Model:
    """An immutable model: moving an alias does not affect this object.

    `document` holds every field of the model. The attributes are the most used ones.
    """

    def __init__(self, model: CoreModel | Document, connection: Connection | None = None) -> None:
        core = self._core = (
            model if isinstance(model, CoreModel) else CoreModel.from_document(model)
        )
        self._connection = connection
        self._scorer = ServerScorer(connection, core.id) if connection else OfflineScorer(core)
        document = self.document = core.document
        self.id: str = document["id"]
        self.name: str | None = document["name"]
        self.version: int | None = document["version"]
        self.kind: Kind = document["kind"]
        self.inputs: list[str] = [column["name"] for column in document["inputs"]]
        self.target: str = document["target"]
        self.classes: list[Label] | None = document["classes"]
        self.positive: Label | None = document["positive"]
        self.basis: str = core.basis_name or "polynomial"
        self.interactions: list[list[str]] = core.interactions or []
        self.smooths: list[Document] | None = core.smooths
        self.validation: Document | None = document.get("validation")
        self.exposure: str | None = core.exposure.name if core.exposure else None
        self.offset: str | None = core.offset.name if core.offset else None
        self.power: float | None = core.power
        self.dispersion: float | None = core.dispersion
        self.relativities: dict[str, float] | None = core.relativities
        self.l1_ratio: float = core.l1_ratio or 0.0
        self.degree: int = document["degree"]
        self.lambda_: float = document["lambda"]
        self.standardize: bool = document["standardize"]
        self.terms: list[str] = document["terms"]
        self.theta: Floats = np.array(document["theta"], float)
        self.norm_theta: float = document["norm_theta"]
        self.j_history: Floats = np.array(document["j_history"], float)
        self.cost: float = document["cost"]
        self.converged: bool = document["converged"]
        self.metrics: Document = document["metrics"]
        self.importance: dict[str, float] = document["importance"]
        self.warnings: list[WarningRecord] = document["warnings"]

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Model:
        """Reads an exported model. It scores and evaluates in this process, with no server."""
        from regfit_core.model.serialization import import_model

        return cls(import_model(Path(path).expanduser().read_bytes(), UNLIMITED))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the one JSON file that `load`, and any other server, can read."""
        from regfit_core.model.serialization import export_model

        if self._connection is None:
            content = export_model(self._core)
        else:
            content = Models(self._connection).export(self.id)
        Path(path).expanduser().write_bytes(content)

    def predict(
        self,
        x: Data,
        *,
        threshold: float | None = None,
        reading: ReadOptions = DEFAULT_READING,
    ) -> NDArray[Any]:
        """A number or a label for each row, in order."""
        scores = self.scores(x, threshold=threshold, reading=reading)
        emit_warnings(scores.warnings)
        return scores.predictions

    def predict_proba(self, x: Data, *, reading: ReadOptions = DEFAULT_READING) -> Floats:
        """A column for each of `classes`, as in scikit-learn."""
        if self.classes is None:
            raise InvalidInput("not_logistic", "The model has no classes. Use predict.")
        scores = self.scores(x, reading=reading)
        emit_warnings(scores.warnings)
        probabilities = scores.probabilities
        assert probabilities is not None
        if probabilities.ndim == 2:
            return probabilities
        columns = [1 - probabilities, probabilities]
        return np.column_stack(columns if self.positive == self.classes[1] else columns[::-1])

    def scores(
        self,
        x: Data,
        *,
        threshold: float | None = None,
        interval: float | None = None,
        reading: ReadOptions = DEFAULT_READING,
    ) -> Scores:
        """Predictions, probabilities and intervals at once, with the warnings as data."""
        payload = build_scoring_payload(x, None, self._core.formats, reading)
        return self._scorer.score(payload, threshold, interval)

    def evaluate(
        self,
        x: Data,
        y: Data = None,
        *,
        target: str | None = None,
        weights: Data = None,
        reading: ReadOptions = DEFAULT_READING,
    ) -> Document:
        """`metrics` and their `baseline` on labelled rows. Without `y`, `x` holds the target.

        `weights` is a column's name, a weight for each row, or "none". By default, as in training.
        """
        columns = EvaluationColumns.from_model(self._core).apply_options(target, weights)
        weight_values = None if isinstance(weights, str) else weights
        with columns.explain_missing_weights():
            payload = build_scoring_payload(x, y, columns.formats, reading, weight_values)
        result = self._scorer.evaluate(payload, columns)
        return result | {"warnings": [*payload.warnings, *result["warnings"]]}

    def plot(self, name: str | None = None, **options: Unpack[PlotOptions]) -> PlotImage:
        """Rendered by the server. See `Models.plot` for the default `name`."""
        if self._connection is None:
            raise InvalidInput("no_server", "Plots need a server. Import it with models.add.")
        return Models(self._connection).plot(self.id, name, **options)

    def __repr__(self) -> str:
        ref = f"{self.name}@{self.version}" if self.name else self.id
        return (
            f"<Model {ref}: {self.kind}, {format_basis(self.document)}, "
            f"λ = {self.lambda_:.4g}, J = {self.cost:.6g}>"
        )

    def _repr_png_(self) -> bytes | None:
        """Returns None if there is no plot, so that a notebook shows the repr."""
        try:
            return self.plot().content
        except RegfitError:
            return None
