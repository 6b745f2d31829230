"""The entry point of the Python client."""

from typing import TYPE_CHECKING, Any, Self

from regfit.connection import Connection, Document
from regfit.data.sources import DEFAULT_READING, Data, open_file
from regfit.datasets import Datasets
from regfit.errors import InvalidInput, emit_warnings
from regfit.jobs import Job, Jobs, post_job
from regfit.registry import Models
from regfit_core.specs.fit import FitSpec, Kind
from regfit_core.specs.options import list_options
from regfit_core.specs.reading import ReadOptions
from regfit_core.tables.message_format import suggest_name

if TYPE_CHECKING:
    from regfit.model import Model
    from regfit.scorers import Scores


_FIT_KEYWORDS = ("dataset", "callback_url", *(option.name for option in list_options(FitSpec)))


class Client:
    """A thread-safe connection to one server.

    `url` and `api_key` default to REGFIT_URL and REGFIT_API_KEY. `timeout_s` is the read timeout
    of one request and does not limit a fit. While the server is restarting or busy, idempotent
    requests are retried for `retry_s`.
    """

    def __init__(
        self,
        url: str | None = None,
        api_key: str | None = None,
        *,
        timeout_s: float = 300,
        retry_s: float = 30,
    ) -> None:
        self.connection = Connection(url, api_key, timeout_s, retry_s)
        self.jobs = Jobs(self.connection)
        self.models = Models(self.connection)
        self.datasets = Datasets(self.connection)

    def fit(
        self,
        x: Data = None,
        y: Data = None,
        *,
        kind: Kind,
        reading: ReadOptions = DEFAULT_READING,
        **options: Any,
    ) -> Model:
        """Fits and waits. Give `x` and `y`, a table and its `target`, or a `dataset` and `target`.

        `options` are `callback_url` and the fields of FitSpec, and None selects the default. Raises
        FitFailed if there is no solution. Ctrl-C cancels the job.
        """
        job = self._submit(x, y, kind, reading, options, wait=True)
        try:
            # A queued job can have warnings of its own, such as that no worker is alive.
            emit_warnings([] if job.ended else job.document["warnings"])
            model = job.result()
        except KeyboardInterrupt:
            with self.connection.suppress_cleanup_errors():
                job.cancel()
            raise
        emit_warnings([*job.document["warnings"], *model.warnings])
        return model

    def submit(
        self,
        x: Data = None,
        y: Data = None,
        *,
        kind: Kind,
        reading: ReadOptions = DEFAULT_READING,
        **options: Any,
    ) -> Job:
        """As `fit`, but returns as soon as the server has accepted the job."""
        return self._submit(x, y, kind, reading, options, wait=False)

    def model(self, ref: str) -> Model:
        """Returns the model that an id, a name, `name@3` or `name@alias` currently resolves to."""
        from regfit.model import Model

        return Model(self.models.get(ref), self.connection)

    def predict(
        self,
        ref: str,
        x: Data,
        *,
        threshold: float | None = None,
        interval: float | None = None,
        reading: ReadOptions = DEFAULT_READING,
    ) -> Scores:
        """Scores with the model that `ref` currently resolves to. The score key suffices."""
        from regfit.data.payloads import build_scoring_payload
        from regfit.scorers import ServerScorer

        payload = build_scoring_payload(x, None, (), reading)
        return ServerScorer(self.connection, ref).score(payload, threshold, interval)

    def status(self) -> Document:
        """Whether the server is ready, and how many workers are alive."""
        return self.connection.get("/readyz")

    def close(self) -> None:
        self.connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Client of {self.connection.url}>"

    def _submit(
        self, x: Data, y: Data, kind: Kind, reading: ReadOptions, options: Document, wait: bool
    ) -> Job:
        request = _build_request(x, y, kind, options)
        file = open_file(x) if y is None and isinstance(request.get("weights", ""), str) else None
        if x is not None and file is None:
            from regfit.data.payloads import build_fit_payload

            target, weights = request.pop("target", None), request.pop("weights", None)
            payload = build_fit_payload(x, y, kind, target, weights, reading)
            file, reading = payload.file, payload.reading
            request |= payload.fields
            emit_warnings(payload.warnings, stacklevel=4)
        if file is None:
            return post_job(self.connection, request, wait)

        dataset = self.datasets.upload(file, reading=reading, temporary=True)["id"]
        try:
            return post_job(self.connection, request | {"dataset": dataset}, wait)
        except BaseException:
            with self.connection.suppress_cleanup_errors():
                self.datasets.delete(dataset)
            raise


def _build_request(x: Data, y: Data, kind: Kind, options: Document) -> Document:
    """Validates the keywords and the data source before anything is uploaded."""
    request: Document = {"kind": kind}
    for name, value in options.items():
        if name not in _FIT_KEYWORDS and f"{name}_" not in _FIT_KEYWORDS:
            suggestion = suggest_name(name, _FIT_KEYWORDS, "keywords")
            raise InvalidInput("unknown_field", f"Unknown keyword {name!r}. {suggestion}")
        if value is not None:
            request[name.removesuffix("_")] = value
    has_one_source = (x is None) == ("dataset" in request)
    has_target = "target" in request if y is None else x is not None
    if not (has_one_source and has_target):
        raise InvalidInput(
            "invalid_data", "Give x and y, or a table and target=, or dataset= and target=."
        )
    return request
