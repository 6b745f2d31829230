"""The HTTP transport: authentication, retries, pagination and error responses."""

import ipaddress
import os
import time
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from contextvars import ContextVar
from typing import Any
from urllib.parse import quote

import httpx
import orjson

from regfit.data.upload import Upload
from regfit.errors import STATUS_ERRORS, InvalidInput, RegfitError, ServerError, ServerUnreachable

Document = dict[str, Any]

DEFAULT_URL = "http://127.0.0.1:8000"
CONNECT_TIMEOUT_S = 10
MAX_BACKOFF_S = 4
PAGE_SIZE = 200
RETRYABLE_STATUSES = (502, 503, 504)

_retry_override: ContextVar[float] = ContextVar("retry_override")


class Connection:
    def __init__(
        self, url: str | None, api_key: str | None, timeout_s: float, retry_s: float
    ) -> None:
        base_url = _parse_url(url or os.environ.get("REGFIT_URL") or DEFAULT_URL)
        api_key = api_key or os.environ.get("REGFIT_API_KEY")
        self.url = str(base_url.copy_with(userinfo=b"")).rstrip("/")
        self.timeout_s = timeout_s
        self._retry_s = retry_s
        self._has_responded = False
        is_local = _is_loopback(base_url.host)
        self._http = httpx.Client(
            base_url=base_url,
            headers={b"Authorization": f"Bearer {api_key.strip()}".encode()} if api_key else None,
            timeout=httpx.Timeout(timeout_s, connect=CONNECT_TIMEOUT_S),
            # An explicit transport makes httpx ignore proxy variables: a proxy cannot reach our
            # loopback and must not see the key. Plain HTTP skips loading certificates.
            transport=httpx.HTTPTransport(verify=base_url.scheme == "https") if is_local else None,
        )

    def close(self) -> None:
        self._http.close()

    def without_retries(self) -> AbstractContextManager[object]:
        """Disables retries in the current thread."""
        return _retry_override.set(0)

    @contextmanager
    def suppress_cleanup_errors(self) -> Iterator[None]:
        """For cleanup after an exception, which a failed request must neither mask nor delay."""
        with self.without_retries(), suppress(RegfitError):
            yield

    def request(
        self,
        method: str,
        path: str,
        body: Document | Upload | None = None,
        *,
        params: Mapping[str, Any] | None = None,
        headers: Mapping[str, str] | None = None,
        is_idempotent: bool = False,
    ) -> httpx.Response:
        """Retries for `retry_s` if the request was never sent, got a 429, or is idempotent."""
        is_idempotent = is_idempotent or method in ("GET", "PUT")
        query = {name: value for name, value in (params or {}).items() if value is not None}
        content, content_headers = _encode_body(body)
        headers = {**content_headers, **(headers or {})}
        retry_s = _retry_override.get(self._retry_s)
        deadline = None
        backoff_s = 0.1
        while True:
            last_error: RegfitError
            try:
                response = self._http.request(
                    method, path, content=content, params=query, headers=headers
                )
            except httpx.TransportError as error:
                last_error = self._create_transport_error(error)
                never_sent = isinstance(error, httpx.ConnectError | httpx.ConnectTimeout)
                # A server that has responded before is probably restarting.
                should_retry = self._has_responded if never_sent else is_idempotent
            else:
                self._has_responded = True
                if response.is_success:
                    return response
                last_error = self._parse_error_response(response)
                status = response.status_code
                should_retry = status == 429 or (is_idempotent and status in RETRYABLE_STATUSES)
                if (retry_after := response.headers.get("Retry-After", "")).isdigit():
                    backoff_s = max(backoff_s, int(retry_after))
            deadline = deadline or time.monotonic() + retry_s
            if not should_retry or time.monotonic() + backoff_s > deadline:
                raise last_error
            time.sleep(backoff_s)
            backoff_s = min(2 * backoff_s, MAX_BACKOFF_S)

    def get(self, path: str, **params: Any) -> Document:
        return parse_response(self.request("GET", path, params=params))

    def post(self, path: str, body: Document | Upload | None = None, **options: Any) -> Document:
        return parse_response(self.request("POST", path, body, **options))

    def post_rows(
        self, ref: str, action: str, body: Document | Upload, query: Document, accept: str = "*/*"
    ) -> httpx.Response:
        """Calls a model's `predict` or `evaluate`. Neither stores anything, so both are retried."""
        path, headers = build_path("models", ref, action), {"Accept": accept}
        return self.request("POST", path, body, params=query, headers=headers, is_idempotent=True)

    def iterate_items(self, path: str, limit: int | None, **params: Any) -> Iterator[Document]:
        """Yields up to `limit` items of a paginated list, newest first."""
        cursor = None
        while limit is None or limit > 0:
            size = PAGE_SIZE if limit is None else min(limit, PAGE_SIZE)
            page = self.get(path, limit=size, cursor=cursor, **params)
            yield from page["items"]
            limit = None if limit is None else limit - len(page["items"])
            if (cursor := page["next"]) is None:
                return

    def _create_transport_error(self, error: httpx.TransportError) -> ServerUnreachable:
        cause = str(error).rstrip(".") or type(error).__name__
        if isinstance(error, httpx.ConnectError | httpx.ConnectTimeout):
            return ServerUnreachable(
                "no_server",
                f"No regfit server responds at {self.url} ({cause}). "
                "Start one with `regfit up`, or set REGFIT_URL to your server's URL.",
            )
        return ServerUnreachable("connection_lost", f"Lost the connection to {self.url} ({cause}).")

    def _parse_error_response(self, response: httpx.Response) -> RegfitError:
        try:
            problem = orjson.loads(response.content)
            code, detail = problem.get("code", "not_ready"), problem["detail"]
        except ValueError, KeyError, AttributeError:
            status = f"{response.status_code} {response.reason_phrase}"
            return ServerError("unexpected_answer", f"{self.url} returned {status}. Is it regfit?")
        if response.status_code == 401:
            detail += " This client sends REGFIT_API_KEY."
        elif response.status_code == 500:
            detail += f" The id is {problem.get('request_id')}."
        return STATUS_ERRORS.get(response.status_code, ServerError)(code, str(detail))


def parse_response(response: httpx.Response) -> Document:
    try:
        document: Document = orjson.loads(response.content)
    except orjson.JSONDecodeError as error:
        detail = f"The response of {response.url.netloc.decode()} is not JSON. Is it regfit?"
        raise ServerError("unexpected_answer", detail) from error
    return document


def build_path(*segments: str) -> str:
    """Builds a /v1 path, percent-encoding each of `segments`."""
    if not all(segment.strip(".") for segment in segments):
        raise InvalidInput("invalid_name", "An id or a name cannot be empty, or only dots.")
    return "/v1/" + "/".join(quote(segment, safe="@") for segment in segments)


def _encode_body(body: Document | Upload | None) -> tuple[bytes | Upload | None, dict[str, str]]:
    if body is None:
        return None, {}
    if isinstance(body, Upload):
        return body, {"Content-Type": body.content_type, "Content-Length": str(body.size)}
    return orjson.dumps(body, default=_to_json_value), {"Content-Type": "application/json"}


def _to_json_value(value: Any) -> Any:
    """An option may be a range, a set, or a NumPy or pandas array or scalar."""
    return value.tolist() if hasattr(value, "tolist") else list(value)


def _parse_url(text: str) -> httpx.URL:
    try:
        url = httpx.URL(text if "://" in text else f"http://{text}")
    except httpx.InvalidURL:
        url = httpx.URL()
    if url.scheme not in ("http", "https") or not url.host:
        raise InvalidInput("invalid_url", f"{text!r} is not a URL such as {DEFAULT_URL}.")
    return url


def _is_loopback(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host == "localhost" or host.endswith(".localhost")
    return address.is_loopback or address.is_unspecified
