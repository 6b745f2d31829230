"""Renders plots in a subprocess, because matplotlib holds the GIL and would stall scoring."""

import threading
from collections.abc import Callable, Hashable

import orjson
from cachetools import LRUCache, cachedmethod

from regfit_core.limits import MIB
from regfit_core.subprocess_executor import SubprocessExecutor
from regfit_service.rendering import ImageFormat

_CACHE_BYTES = 32 * MIB
_TIMEOUT_S = 120


class PlotRenderer:
    def __init__(self) -> None:
        self._cache: LRUCache[Hashable, bytes] = LRUCache(_CACHE_BYTES, len)
        self._cache_condition = threading.Condition()
        self._render_lock = threading.Lock()
        self._subprocess = SubprocessExecutor(_TIMEOUT_S)

    @cachedmethod(
        lambda self: self._cache,
        key=lambda _self, key, format_, _build: (key, format_),
        condition=lambda self: self._cache_condition,
    )
    def render_image(
        self, key: Hashable, format_: ImageFormat, build: Callable[[], object]
    ) -> bytes:
        """`build` returns a plot, or the panels of a comparison. `key` must determine them."""
        with self._render_lock:
            plot_json = orjson.dumps(build(), option=orjson.OPT_SERIALIZE_NUMPY)
            return self._subprocess.call(_render_json, plot_json, format_)


def _render_json(plot_json: bytes, format_: ImageFormat) -> bytes:
    # Only the subprocess loads matplotlib.
    from regfit_service.rendering.render import render_comparison, render_plot

    plot = orjson.loads(plot_json)
    return (render_comparison if isinstance(plot, list) else render_plot)(plot, format_)
