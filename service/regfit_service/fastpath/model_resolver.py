"""Resolves a reference to a cached model without blocking the event loop."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

from regfit_core.model.model import Model
from regfit_service.scoring.model_cache import ModelCache

type _Callback = Callable[[Model | None], None]


class ModelResolver:
    """Requests for one name share a Redis call, but only one that starts after they arrived.

    So every request sees each alias move that was acknowledged before it was sent.
    """

    def __init__(self, models: ModelCache) -> None:
        self._models = models
        # The event loop keeps only weak references to tasks.
        self._tasks: dict[str, asyncio.Task[None]] = {}
        self._waiting: dict[str, list[_Callback]] = {}

    def resolve_model(self, ref: str, callback: _Callback) -> None:
        """`callback` receives None if the model must be looked up with a blocking call."""
        if model := self._models.get_if_recently_confirmed(ref):
            callback(model)
            return
        self._waiting.setdefault(ref, []).append(callback)
        if ref not in self._tasks:
            self._tasks[ref] = asyncio.create_task(self._resolve_waiting(ref))

    async def _resolve_waiting(self, ref: str) -> None:
        while callbacks := self._waiting.pop(ref, None):
            model = None
            with suppress(Exception):  # The blocking call raises it again.
                model = await self._models.get_if_alias_unchanged(ref)
            for callback in callbacks:
                callback(model)
        del self._tasks[ref]
