"""Turns a validated request into a stored job."""

import hashlib
import io
from collections.abc import Sequence
from typing import Any

from flask import request

from regfit_core.callback_urls import normalize_callback_url
from regfit_core.errors import NotFound
from regfit_core.families import get_family
from regfit_core.preparation.training_data import check_fit
from regfit_core.readers import read_table
from regfit_core.specs.cost import estimate_fit_seconds
from regfit_core.specs.fit import FitSpec
from regfit_core.store import Document, Idempotency
from regfit_core.tables.column_matching import resolve_column_names
from regfit_core.tables.summary import ColumnSummary, summarize_table
from regfit_core.tables.table import Table
from regfit_service.middleware.context import get_body, get_context
from regfit_service.schemas.fit import load_fit_query
from regfit_service.schemas.options import build_read_options


def submit_json(fit: dict[str, Any], key: str | None) -> Document:
    """Removes `data` from `fit`, so that the table is freed on return."""
    callback_url = check_callback_url(fit.pop("callback_url", None))
    idempotency = Idempotency.from_request(key, get_body().read_bytes()) if key else None
    data = fit.pop("data")
    submit = _submit_table if isinstance(data, Table) else _submit_dataset
    return submit(FitSpec(**fit), data, idempotency, callback_url)


def submit_file(options: dict[str, Any], key: str | None) -> Document:
    limits = get_context().limits
    spec = load_fit_query(options, limits)
    callback_url = check_callback_url(options.get("callback_url"))
    source, idempotency = get_body().read_training_file(), None
    if key:
        with io.BytesIO(source) if isinstance(source, bytes) else source.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").digest()
        idempotency = Idempotency.from_request(key, repr(sorted(options.items())).encode() + digest)
    reading = build_read_options(options, request.mimetype_params.get("charset"))
    table = read_table(source, reading, limits)
    spec = resolve_column_names(spec, [column.name for column in table.columns])
    return _submit_table(spec, table, idempotency, callback_url)


def check_callback_url(url: str | None) -> str | None:
    """Returns it normalized."""
    return None if url is None else normalize_callback_url(url, get_context().callback_roots)


def _submit_table(
    spec: FitSpec, table: Table, idempotency: Idempotency | None, callback_url: str | None
) -> Document:
    summaries = summarize_table(table)
    return _submit_fit(spec, table, summaries, table.row_count, idempotency, callback_url)


def _submit_dataset(
    spec: FitSpec, dataset_id: str, idempotency: Idempotency | None, callback_url: str | None
) -> Document:
    store = get_context().store
    try:
        dataset = store.datasets.get(dataset_id)
    except NotFound:
        # A retry may arrive after the first job has ended and deleted its temporary dataset.
        if idempotency and (job := store.jobs.replay(idempotency)):
            return job
        raise
    spec = resolve_column_names(spec, [column["name"] for column in dataset["columns"]])
    summaries, row_count = dataset["columns"], dataset["rows"]
    return _submit_fit(spec, dataset["id"], summaries, row_count, idempotency, callback_url)


def _submit_fit(
    spec: FitSpec,
    data: Table | str,
    summaries: Sequence[ColumnSummary],
    row_count: int,
    idempotency: Idempotency | None,
    callback_url: str | None,
) -> Document:
    columns = check_fit(spec, summaries, row_count, get_context().limits)
    estimated_s = estimate_fit_seconds(spec, row_count, *_measure_columns(spec, summaries, columns))
    return get_context().store.jobs.submit(
        spec, data, columns, idempotency, summaries,
        estimated_s=estimated_s, callback_url=callback_url,
    )  # fmt: skip


def _measure_columns(
    spec: FitSpec, summaries: Sequence[ColumnSummary], columns: list[str]
) -> tuple[int, int, int]:
    """The numbers of numeric inputs, of the other inputs' levels, and of classes."""
    by_name, categorical = {each["name"]: each for each in summaries}, set(spec.categorical or ())
    inputs = [by_name[name] for name in columns if name not in (spec.target, spec.weights)]
    level_counts = [
        each["distinct"] or 1
        for each in inputs
        if each["type"] == "category" or each["name"] in categorical
    ]
    class_count = by_name[spec.target]["distinct"] if get_family(spec.kind).has_classes else 0
    return len(inputs) - len(level_counts), sum(level_counts), class_count or 0
