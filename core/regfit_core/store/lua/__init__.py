"""Assembles each Lua script from the constants of keys.py, library/ and its own body."""

from functools import cache
from importlib.resources import files

from regfit_core.specs.job_types import SHORT_SUFFIX
from regfit_core.store.keys import CHUNK_BYTES, DEFAULT_JOB_TYPE, DURATION_BUCKETS_S, FORMAT, Key

# In dependency order.
_LIBRARY = ("common", "changes", "records", "datasets", "models", "jobs")


@cache
def build_script(name: str) -> str:
    return _insert_library(*_read_source(f"scripts/{name}").split("\n", 1))


@cache
def build_query(expression: str) -> str:
    body = f"return (function(...) return {expression} end)(unpack(ARGV))"
    # With `no-writes`, a former primary would reply with stale data.
    return _insert_library("#!lua flags=allow-oom", body)


def _insert_library(shebang: str, body: str) -> str:
    keys = ", ".join(f"{key.name} = '{key}'" for key in Key)
    buckets = ", ".join(f"'{bound}'" for bound in DURATION_BUCKETS_S)
    constants = (
        f"local FORMAT, CHUNK_BYTES = {FORMAT}, {CHUNK_BYTES}",
        f"local DEFAULT_JOB_TYPE, DURATION_BUCKETS_S = '{DEFAULT_JOB_TYPE}', {{{buckets}}}",
        f"local SHORT_SUFFIX = '{SHORT_SUFFIX}'",
        f"local KEY = {{{keys}}}",
    )
    library = (_read_source(f"library/{name}") for name in _LIBRARY)
    return "\n".join([shebang, *constants, *library, body])


def _read_source(path: str) -> str:
    return (files(__name__) / f"{path}.lua").read_text("utf-8")
