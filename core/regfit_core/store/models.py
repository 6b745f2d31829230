"""Models, by id. A model is immutable and its id is never reused, so it can be cached."""

from typing import Any

import numpy as np

from regfit_core.errors import Conflict, InvalidInput
from regfit_core.identifiers import check_name, generate_id, is_id
from regfit_core.model.model import Model
from regfit_core.store.connection import Argument, call_on_primary
from regfit_core.store.encoding import Document, Page, decode_json, decode_text, encode_json
from regfit_core.store.idempotency import Idempotency
from regfit_core.store.keys import Key
from regfit_core.store.registry import build_model_not_found_error, split_version
from regfit_core.store.repository import Repository, Upload, check_key_reuse, encode_idempotency

SUMMARY_FIELDS = (
    *("id", "created_at", "kind", "target", "degree", "lambda"),
    *("rows", "converged", "cost", "cv_loss", "norm_theta"),
)


class ModelRepository(Repository):
    def add(
        self, model: Model, name: str | None = None, idempotency: Idempotency | None = None
    ) -> Model:
        """Stores an imported model under a new id, as the next version of `name` if given.

        A repeated `idempotency` returns the first model, or raises Conflict.
        """
        if name is not None:
            check_name(name)
        model = model.replace_identity(id=generate_id(), name=None, version=None)
        with self._begin_upload() as upload:
            record = stage_model(upload, model, None)
            key = encode_idempotency(idempotency)
            reply = upload.run_script("add_model", upload.quota, name or "", *key, *record)
        if isinstance(reply, bytes):
            return self._load_replayed(reply)
        return model.replace_identity(id=model.id, name=name, version=reply or None)

    def replay(self, idempotency: Idempotency) -> Model | None:
        """The model imported with this key, if any. Raises Conflict if its request differed."""
        key = encode_idempotency(idempotency)
        reply = self._connection.run_query("find_record_by_key(KEY.MODEL, ...)", *key)
        return None if reply is None else self._load_replayed(reply)

    def load(self, model_id: str) -> Model:
        document, name, version, layout = self._read_fields(
            model_id, "document", "name", "version", "layout"
        )
        plot_bytes, covariance_shape = decode_json(layout)
        covariance_root = None
        if covariance_shape is not None:
            covariance_root = np.empty(covariance_shape, "<f8")
            self._read_blob(model_id, plot_bytes, covariance_root.data)
        return Model.from_document(decode_model(document, name, version), covariance_root)

    def get_plot_data(self, model_id: str) -> Document | None:
        """None for an imported model."""
        (layout,) = self._read_fields(model_id, "layout")
        plot_bytes, _ = decode_json(layout)
        content = bytearray(plot_bytes)
        self._read_blob(model_id, 0, memoryview(content))
        plot_data: Document | None = decode_json(bytes(content))
        return plot_data

    def get_job_id(self, model_id: str) -> str | None:
        """The job that fitted it, which may have expired since. None for an imported model."""
        _, job_id = self._read_fields(model_id, "layout", "job")
        return decode_text(job_id)

    def exists(self, model_id: str) -> bool:
        """One command, which fails at once while the circuit breaker is open."""
        with self._connection.use_client(recovery_timeout_s=0) as client:
            return bool(call_on_primary(client, "EXISTS", Key.MODEL + model_id))

    def list_page(
        self, limit: int = 50, cursor: str | None = None, name: str | None = None
    ) -> Page:
        """SUMMARY_FIELDS, `name`, `version` and `aliases` of all models, or of those of `name`."""
        if name is not None:
            check_name(name)
        key = Key.MODELS if name is None else Key.VERSIONS + name
        return self._list_page(key, "summarize_model", _decode_summary, limit, cursor)

    def delete(self, ref: str) -> str:
        """Takes an id or `name@3`, and returns the id. Raises Conflict if an alias points to it."""
        arguments = (ref,) if is_id(ref) else split_version(ref)
        if arguments is None:
            raise InvalidInput(
                "version_required",
                f"Deleting takes a model's id or a numbered version such as 'houses@3', "
                f"not {ref[:80]!r}.",
            )
        reply = self._connection.run_script("delete_model", *arguments)
        if reply is None:
            raise build_model_not_found_error(ref)
        if isinstance(reply, list):
            aliases = ", ".join(sorted(repr(alias.decode()) for alias in reply))
            raise Conflict(
                "version_in_use",
                f"Model {ref} is in use as {aliases}. Move or remove the alias first.",
            )
        return str(reply.decode())

    def _load_replayed(self, reply: bytes) -> Model:
        check_key_reuse(reply)
        return self.load(reply.decode())

    def _read_fields(self, model_id: str, *names: str) -> list[bytes]:
        with self._connection.use_client() as client:
            values: list[bytes] = call_on_primary(client, "HMGET", Key.MODEL + model_id, *names)
        if values[0] is None:
            raise build_model_not_found_error(model_id)
        return values

    def _read_blob(self, model_id: str, offset: int, buffer: memoryview) -> None:
        if not self._backends.chunks.read_into(model_id, [(offset, buffer)]):
            raise build_model_not_found_error(model_id)


def stage_model(upload: Upload, model: Model, plot_data: Document | None) -> list[Argument]:
    """`layout` holds the size of the plot data and the shape of the covariance root."""
    plot = encode_json(plot_data)
    parts = [memoryview(plot)]
    root = model.covariance_root
    if root is not None:
        parts.append(np.ascontiguousarray(root, "<f8").data)
    summary = {field: model.document[field] for field in SUMMARY_FIELDS}
    summary["basis"] = model.basis_name or "polynomial"
    layout = len(plot), None if root is None else root.shape
    return upload.stage_record(model.document, summary, layout, parts)


def decode_model(stored: bytes, name: bytes | None, version: bytes | None) -> Document:
    """The name and version are stored beside the document, since Redis assigns the version."""
    return {**decode_json(stored), "name": decode_text(name), "version": decode_json(version)}


def _decode_summary(reply: list[Any]) -> Document:
    *fields, aliases = reply
    return {**decode_model(*fields), "aliases": sorted(alias.decode() for alias in aliases)}
