"""The server's models, with their names, versions and aliases."""

import json
import os
import uuid
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import IO, Unpack

from regfit.connection import Connection, Document, build_path, parse_response
from regfit.data.sources import DEFAULT_READING, Data, to_query, to_upload
from regfit.errors import InvalidInput
from regfit.images import PlotImage, PlotOptions, fetch_image
from regfit_core.families import get_family
from regfit_core.identifiers import DEFAULT_ALIAS, LATEST, check_alias, is_id
from regfit_core.specs.reading import ReadOptions
from regfit_core.tables.message_format import format_list, format_value


@dataclass(frozen=True)
class Promotion:
    """`promoted` says whether the alias now points to `version`. The losses are of `metric`."""

    name: str
    alias: str
    version: int
    previous_version: int | None
    promoted: bool
    metric: str | None = None
    loss: float | None = None
    previous_loss: float | None = None


class Models:
    """A `ref` is an id, `name@3`, `name@alias`, `name@latest`, or a name: prod, else the latest."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def get(self, ref: str) -> Document:
        return self._connection.get(build_path("models", ref))

    def list(self, name: str | None = None, limit: int | None = None) -> Iterator[Document]:
        """Summaries, newest first. With `name`, its versions."""
        return self._connection.iterate_items(build_path("models"), limit, name=name)

    def names(self, limit: int | None = None) -> Iterator[Document]:
        """Each name, with its latest version and its aliases."""
        return self._connection.iterate_items(build_path("names"), limit)

    def delete(self, ref: str) -> None:
        """Takes an id or `name@3`."""
        self._connection.request("DELETE", build_path("models", ref))

    def export(self, ref: str) -> bytes:
        return self._connection.request("GET", build_path("models", ref, "export")).content

    def add(
        self, exported: str | os.PathLike[str] | IO[bytes], name: str | None = None
    ) -> Document:
        """Imports an exported file under a new id. With `name`, as that name's next version."""
        file = to_upload(exported)
        file.content_type = "application/json"
        headers = {"Idempotency-Key": uuid.uuid4().hex}
        return self._connection.post(
            build_path("models"), file, params={"name": name}, headers=headers, is_idempotent=True
        )

    def plot(self, ref: str, name: str | None = None, **options: Unpack[PlotOptions]) -> PlotImage:
        """`name` defaults to "effect" if `input` is given, else to the model's first plot."""
        name = name or ("effect" if options.get("input") else None)
        name = name or self._connection.get(build_path("models", ref, "plots"))["plots"][0]
        path = build_path("models", ref, "plots", name)
        return fetch_image(self._connection, path, **options)

    def remove_alias(self, name: str, alias: str) -> None:
        self._connection.request("DELETE", build_path("models", name, "aliases", alias))

    def promote(
        self,
        ref: str,
        alias: str = DEFAULT_ALIAS,
        *,
        if_better_on: Data = None,
        weights: str | None = None,
        reading: ReadOptions = DEFAULT_READING,
    ) -> Promotion:
        """Points the alias to a version: a deploy, or a rollback. A bare name means its latest.

        With `if_better_on`, a table of labelled rows, only if the version's loss there is lower
        than that of the version the alias points to now. Both are measured with the same
        `weights`: a column, or "none". By default, the column that either was fitted with.
        """
        check_alias(alias)
        model = self.get(ref if "@" in ref or is_id(ref) else f"{ref}@{LATEST}")
        name, version = model["name"], model["version"]
        if name is None:
            raise InvalidInput("unnamed_model", f"{ref} has no name. Fit or import it under one.")
        previous = self._connection.get(build_path("models", name, "aliases"))["aliases"].get(alias)
        update = {"version": version}
        metric = loss = previous_loss = None
        if if_better_on is not None:
            metric = get_family(model["kind"]).loss_metric
            current = [] if previous in (None, version) else [self.get(f"{name}@{previous}")]
            loss, *others = self._compute_losses([model, *current], if_better_on, weights, reading)
            previous_loss = others[0] if others else None
            # Compare-and-set: the comparison holds only for the version that was evaluated.
            update["expected_version"] = previous or 0
        promoted = metric is None or _is_lower(loss, previous_loss)
        if promoted and previous != version:
            self._connection.request("PUT", build_path("models", name, "aliases", alias), update)
        return Promotion(name, alias, version, previous, promoted, metric, loss, previous_loss)

    def evaluate(
        self,
        ref: str,
        table: Data,
        *,
        target: str | None = None,
        weights: str | None = None,
        reading: ReadOptions = DEFAULT_READING,
    ) -> Document:
        """The metrics on a table of labelled rows."""
        query = to_query(reading) | {"target": target, "weights": weights}
        return parse_response(self._connection.post_rows(ref, "evaluate", to_upload(table), query))

    def _compute_losses(
        self, models: Sequence[Document], table: Data, weights: str | None, reading: ReadOptions
    ) -> Sequence[float | None]:
        if len(models) > 1 and (difference := _find_difference(*models)):
            raise _create_comparison_error(models, difference)
        columns = {model["weights"]["name"] for model in models if "weights" in model}
        if weights is None and len(columns) > 1:
            reason = f"have the weights {format_list(sorted(columns))}, and `weights` is not given"
            raise _create_comparison_error(models, reason)
        weights, file = weights or next(iter(columns), None), to_upload(table)
        results = [self.evaluate(m["id"], file, weights=weights, reading=reading) for m in models]
        if len({result["rows"] for result in results}) > 1:
            counts = " and ".join(f"{result['rows']:,}" for result in results)
            raise _create_comparison_error(models, f"can score {counts} of these rows")
        metric = get_family(models[0]["kind"]).loss_metric
        return [result["metrics"][metric] for result in results]


def _find_difference(model: Document, previous: Document) -> str | None:
    """Describes the first incompatible change to the alias's inputs or outputs, if any."""
    for field in ("kind", "target", "classes", "positive", "power"):
        # As JSON, since the labels 1 and true are equal in Python.
        values = [json.dumps(item.get(field), ensure_ascii=False) for item in (model, previous)]
        if values[0] != values[1]:
            return f"differ in {field} ({values[0]:.200} and {values[1]:.200})"
    for role in ("exposure", "offset"):
        column, previous_column = (item.get(role) or {"name": ""} for item in (model, previous))
        if column["name"].casefold() not in ("", previous_column["name"].casefold()):
            name = format_value(column["name"])
            return f"differ in {role} (only version {model['version']} needs {name})"
    types = {item["name"].casefold(): item["type"] for item in previous["inputs"]}
    for item in model["inputs"]:
        name, type_ = item["name"], types.get(item["name"].casefold())
        if type_ is None:
            return f"differ in inputs (only version {model['version']} needs {format_value(name)})"
        if type_ != item["type"] and item["type"] != "category":
            return f"differ in the type of {format_value(name)} ({item['type']} and {type_})"
    return None


def _is_lower(loss: float | None, previous_loss: float | None) -> bool:
    """None is a loss that overflowed or, for `previous_loss`, no previous version."""
    return loss is not None and (previous_loss is None or loss < previous_loss)


def _create_comparison_error(models: Sequence[Document], reason: str) -> InvalidInput:
    refs = " and ".join(f"{model['name']}@{model['version']}" for model in models)
    return InvalidInput(
        "incomparable_models",
        f"{refs} {reason}, so they cannot be compared. Nothing was promoted.",
    )
