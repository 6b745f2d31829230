"""Models in memory. A model is immutable, so only its name and its existence need checking."""

import math
import threading
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from time import monotonic

from cachetools import LRUCache, cachedmethod

from regfit_core.errors import NotFound, StoreUnavailable
from regfit_core.identifiers import is_id
from regfit_core.limits import MIB
from regfit_core.model.model import Model
from regfit_core.store import Store
from regfit_core.store.changes import Change, ChangeLog
from regfit_core.store.registry import build_model_not_found_error, split_version
from regfit_service.scoring.change_subscriber import ChangeSubscriber

MAX_MODEL_BYTES = 512 * MIB
MAX_NAMES = 32_768
# How long scoring by id may miss a deletion made through another process.
EXISTENCE_TTL_S = 0.8


@dataclass(slots=True)
class _Entry:
    model: Model
    confirmed_at: float
    is_being_confirmed: bool = False


class ModelCache:
    """While Redis is unavailable, cached models are served under the names that are current."""

    def __init__(self, store: Store, name_lease_s: float | None = None) -> None:
        self._store = store
        self._lock = threading.Lock()
        self._load_condition = threading.Condition(self._lock)
        # A model larger than the cache is still kept, alone.
        self._entries: LRUCache[str, _Entry] = LRUCache(
            MAX_MODEL_BYTES, lambda entry: min(entry.model.nbytes, MAX_MODEL_BYTES)
        )
        self._ids_by_name: LRUCache[str, str] = LRUCache(MAX_NAMES)
        self._change_count = 0
        self._change_log = ChangeLog(store.connection)
        self._subscriber = ChangeSubscriber(self._change_log, self._apply_changes, name_lease_s)

    @property
    def is_empty(self) -> bool:
        return not self._entries

    def get(self, ref: str) -> Model:
        """The model that `ref` currently refers to."""
        self._subscriber.ensure_started()
        return self._get_by_id(ref) if is_id(ref) else self._get_by_name(ref)

    def get_if_recently_confirmed(self, ref: str) -> Model | None:
        """The model, if `ref` is its id and Redis need not be queried. On None, call `get`."""
        with self._lock:
            entry = self._entries.get(ref)
        if entry is None:
            return None
        age = monotonic() - entry.confirmed_at
        if age < EXISTENCE_TTL_S / 2 or (age < EXISTENCE_TTL_S and entry.is_being_confirmed):
            return entry.model
        # This request refreshes the entry, which the others keep using until it expires.
        entry.is_being_confirmed = True
        return None

    async def get_if_alias_unchanged(self, ref: str) -> Model | None:
        """The model, if `ref` is a name that still resolves to it. On None, call `get`."""
        model = self._get_last_resolved(ref)
        return model if model and await self._store.names.try_resolve(ref) == model.id else None

    def wait_for_propagation(self, is_strict: bool = False) -> None:
        """Call it between changing a name or deleting a model, and acknowledging that.

        With `is_strict`, it raises StoreUnavailable if a partition or a failover could still
        bring back the earlier model in some API process.
        """
        remaining_lease_s = self._change_log.wait_for_subscribers()
        if not is_strict:
            return
        self._change_log.wait_for_replicas()
        if remaining_lease_s:
            raise StoreUnavailable(
                "not_confirmed",
                "The change is in effect, but an API process on another host has not confirmed "
                "it. If it is running without Redis, it may serve the earlier model for up to "
                f"{math.ceil(remaining_lease_s)} s more (REGFIT_NAME_LEASE_S).",
            )

    def _apply_changes(self, changes: Sequence[Change] | None) -> None:
        with self._lock:
            self._change_count += 1
            refs, model_ids = list(self._ids_by_name), list(self._entries)
        if changes is None:
            deleted_ids = [each for each in model_ids if not self._store.models.exists(each)]
        else:
            deleted_ids, names = [each.deleted_id for each in changes], {c.name for c in changes}
            refs = [ref for ref in refs if ref.partition("@")[0] in names]
            # A numbered version changes only by its model's deletion.
            refs = [ref for ref in refs if not split_version(ref)]
        for model_id in deleted_ids:
            self.evict_model(model_id)
        for ref in refs:
            with suppress(NotFound):
                self._resolve_id(ref)
        # Loading can be slow, so it follows the updates.
        for ref in (each for each in refs if not split_version(each)):
            with suppress(NotFound):
                self._resolve_name(ref)

    def evict_model(self, model_id: str) -> None:
        with self._lock:
            self._entries.pop(model_id, None)

    def _get_last_resolved(self, ref: str) -> Model | None:
        with self._lock:
            entry = self._entries.get(self._ids_by_name.get(ref, ""))
        return entry.model if entry else None

    def _get_by_id(self, model_id: str) -> Model:
        requested_at = monotonic()
        entry = self._load_entry(model_id)
        if entry.confirmed_at < requested_at:
            with suppress(StoreUnavailable):
                if not self._store.models.exists(model_id):
                    self.evict_model(model_id)
                    raise build_model_not_found_error(model_id)
            entry.confirmed_at, entry.is_being_confirmed = monotonic(), False
        return entry.model

    def _get_by_name(self, ref: str) -> Model:
        try:
            return self._resolve_name(ref)
        except StoreUnavailable:
            is_known = self._subscriber.is_current or split_version(ref)
            if is_known and (model := self._get_last_resolved(ref)):
                return model
            raise

    def _resolve_name(self, ref: str) -> Model:
        model_id = self._resolve_id(ref)
        try:
            return self._load_entry(model_id).model
        except NotFound:
            # Between the two calls, the alias moved and its previous version was deleted.
            return self._load_entry(self._resolve_id(ref)).model

    def _resolve_id(self, ref: str) -> str:
        """Caches the reply, unless a change was applied meanwhile, which it could overwrite."""
        while True:
            change_count = self._change_count
            try:
                model_id = self._store.names.resolve(ref)
            except NotFound:
                with self._lock:
                    self._ids_by_name.pop(ref, None)
                raise
            with self._lock:
                if change_count == self._change_count:
                    self._ids_by_name[ref] = model_id
                    return model_id

    @cachedmethod(
        lambda self: self._entries,
        key=lambda _self, model_id: model_id,
        condition=lambda self: self._load_condition,
    )
    def _load_entry(self, model_id: str) -> _Entry:
        """Concurrent calls for one model share a single load."""
        requested_at = monotonic()
        model = self._store.models.load(model_id)
        if model.name:
            with self._lock:
                self._ids_by_name[f"{model.name}@{model.version}"] = model_id
        return _Entry(model, requested_at)
