"""The request and response bodies of POST /v2/models/{name}/infer."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from regfit_core.errors import Malformed
from regfit_core.limits import MIB, Limits
from regfit_core.model.model import Model
from regfit_core.model.scoring import Scores
from regfit_core.preparation.scoring_input import conform_table, read_scoring_json
from regfit_core.tables.column_matching import match_columns
from regfit_core.tables.table import Column, ColumnFormat, Formats, Table
from regfit_service.schemas.base import JSON, dump_json, parse_json, reject_unknown_keys
from regfit_service.schemas.open_inference import BYTES
from regfit_service.scoring import tensors
from regfit_service.scoring.predict_codec import (
    MODEL_ID_HEADER,
    EncodedResponse,
    Headers,
    StreamedResponse,
)
from regfit_service.scoring.sliced_scores import SlicedScores, stream_json
from regfit_service.scoring.tensors import Tensor, build_tensor_error, get_parameters

JSON_LENGTH_HEADER = "Inference-Header-Content-Length"
FIELDS = ("inputs", "outputs", "parameters", "id", "model_name", "model_version")
# The last four are other servers' parameters, which their clients may send.
PARAMETERS = (
    *("threshold", "interval", "binary_data_output"),
    *("content_type", "headers", "priority", "timeout"),
)
NO_BYTES = np.empty(0, np.uint8)
_MAX_COPIED_BYTES = 128 * MIB
LABEL_DATATYPES = {"b": "BOOL", "i": "INT64", "f": "FP64"}


@dataclass(slots=True)
class InferOptions:
    """A request without its inputs. `outputs` maps each requested name to whether it is binary."""

    id: str | None
    threshold: float | None
    interval: float | None
    is_binary: bool
    outputs: dict[str, bool]


def build_reference(name: str, version: str | None) -> str:
    return f"{name}@{version}" if version else name


def describe_tensors(model: Model) -> dict[str, list[dict[str, Any]]]:
    """The `inputs` and `outputs` of a model's metadata."""

    def describe(name: str, datatype: str, *width: int) -> dict[str, Any]:
        return {"name": name, "datatype": datatype, "shape": [-1, *width]}

    if model.level_indexes:
        inputs = [
            describe(c.name, BYTES if c.type == "category" else "FP64") for c in model.formats
        ]
    else:
        inputs = [describe("x", "FP64", len(model.formats))]
    outputs = [describe("predictions", _get_prediction_datatype(model))]
    if classes := len(model.classes):
        outputs.append(describe("probabilities", "FP64", *([classes] if classes > 2 else [])))
    return {"inputs": inputs, "outputs": outputs}


def split_body(data: bytes, header: str | None, max_bytes: int) -> tuple[bytes, NDArray[np.uint8]]:
    """The JSON and the binary tensors that follow it. `header` is the JSON's length."""
    if header is None:
        return data, NO_BYTES
    length = int(header) if header.isdecimal() and len(header) < 20 else -1
    if not 0 <= length <= min(len(data), max_bytes):
        raise Malformed(
            "invalid_header",
            f"{JSON_LENGTH_HEADER} must be the length of the JSON that starts the body, "
            f"at most {max_bytes:,} bytes (REGFIT_MAX_JSON_BYTES).",
        )
    return data[:length], np.frombuffer(data, np.uint8)[length:]


def decode_infer(
    header: bytes, binary: NDArray[np.uint8], formats: Formats, limits: Limits
) -> tuple[InferOptions, Table]:
    document = parse_json(header)
    reject_unknown_keys(document, FIELDS, "field")
    parameters = get_parameters(document)
    reject_unknown_keys(parameters, PARAMETERS, "parameter")
    table = _build_table(
        formats, tensors.decode_inputs(document.get("inputs"), binary.data, limits), limits
    )
    is_binary = parameters.get("binary_data_output") is True
    options = InferOptions(
        document["id"] if isinstance(document.get("id"), str) else None,
        _get_fraction(parameters, "threshold"),
        _get_fraction(parameters, "interval"),
        is_binary,
        _parse_outputs(document["outputs"], is_binary) if document.get("outputs") else {},
    )
    return options, table


def _parse_outputs(outputs: Any, is_binary: bool) -> dict[str, bool]:
    if not isinstance(outputs, list) or not all(
        isinstance(each, dict) and isinstance(each.get("name"), str) for each in outputs
    ):
        raise build_tensor_error("'outputs' must be a list of objects, each with a name.")
    return {
        each["name"]: get_parameters(each).get("binary_data", is_binary) is True for each in outputs
    }


def _get_fraction(parameters: dict[str, Any], name: str) -> float | None:
    value = parameters.get(name)
    if value is None or type(value) in (int, float):
        return value
    raise build_tensor_error(f"The parameter {name!r} must be a number from 0 to 1.")


def _build_table(formats: Formats, inputs: dict[str, Tensor], limits: Limits) -> Table:
    if len(inputs) == 1 and (matrix := inputs.get("x")):
        if matrix.width != len(formats):
            names = ", ".join(column.name for column in formats)
            raise build_tensor_error(
                f"The input 'x' must have shape [rows, {len(formats)}]: {names:.300}."
            )
        columns = {column.name: matrix.get_column(i) for i, column in enumerate(formats)}
    else:
        for name, tensor in inputs.items():
            if tensor.width != 1:
                raise build_tensor_error(
                    f"The input {name!r} must have shape [rows]. Name it 'x' if it holds them all."
                )
        columns = {name: tensor.cells for name, tensor in inputs.items()}

    if len({tensor.row_count for tensor in inputs.values()}) > 1:
        raise build_tensor_error("Every input must have the same number of rows.")
    is_numeric = all(tensor.is_numeric_array for tensor in inputs.values())
    if is_numeric and all(column.type != "category" for column in formats):
        numbers = tuple(_build_number_column(name, cells) for name, cells in columns.items())
        return conform_table(Table(numbers, len(numbers[0].values)), formats)
    # One input at a time, so that only one is ever a list of Python numbers.
    input_names, parsed = list(columns), list[Column]()
    positions = match_columns(input_names, len(columns), formats, ())
    for format_, position in zip(formats, positions, strict=True):
        cells = columns[input_names[position]]
        if isinstance(cells, list) or cells.dtype.kind == "b" or format_.type != "number":
            values = cells if isinstance(cells, list) else cells.tolist()
            table = read_scoring_json({format_.name: values}, [format_], limits=limits)
        else:
            table = Table((_build_number_column(format_.name, cells),), len(cells))
            table = conform_table(table, [format_])
        parsed += table.columns
    return Table(tuple(parsed), table.row_count)


def _build_number_column(name: str, cells: NDArray[Any] | list[Any]) -> Column:
    """A column of a large FP64 matrix stays a strided view: a copy would double the body."""
    is_large = isinstance(cells, np.ndarray) and len(cells) * cells.strides[0] > _MAX_COPIED_BYTES
    order: Literal["K", "C"] = "K" if is_large else "C"
    return Column(ColumnFormat(name, "number"), np.asarray(cells, np.float64, order))


def _get_prediction_datatype(model: Model) -> str:
    return LABEL_DATATYPES.get(model.labels.dtype.kind, BYTES) if model.classes else "FP64"


def _collect_outputs(scores: Scores) -> dict[str, tuple[NDArray[Any], str]]:
    predictions, datatype = scores.predictions, _get_prediction_datatype(scores.model)
    if datatype == BYTES:
        texts = ["" if label is None else str(label) for label in predictions.tolist()]
        predictions = np.array(texts, object)
    elif predictions.dtype == object:
        # Some row has no prediction, and only a float datatype can represent that.
        predictions, datatype = predictions.astype(float), "FP64"
    floats = {"probabilities": scores.probabilities, "lower": scores.lower, "upper": scores.upper}
    return {"predictions": (predictions, datatype)} | {
        name: (values, "FP64") for name, values in floats.items() if values is not None
    }


def encode_infer(options: InferOptions, scores: Scores) -> EncodedResponse:
    outputs = _collect_outputs(scores)
    requested = _select_outputs(options, outputs)
    encoded = [
        tensors.encode_output(key, *outputs[key], binary) for key, binary in requested.items()
    ]
    head = dump_json(_build_document(options, scores, [entry for entry, _ in encoded]))
    if not any(requested.values()):
        return _build_headers(scores.model, None), head
    body = b"".join([head, *(payload for _, payload in encoded)])
    return _build_headers(scores.model, len(head)), body


def stream_infer(options: InferOptions, scores: SlicedScores) -> StreamedResponse:
    """As `encode_infer`, one slice at a time. Lengths that precede the data take an extra pass."""
    outputs = _collect_outputs(scores.head)
    requested = _select_outputs(options, outputs)

    def encode_slices(key: str) -> Iterator[tuple[dict[str, Any], bytes | memoryview]]:
        return scores.map_slices(
            lambda part: tensors.encode_output(key, *_collect_outputs(part)[key], requested[key])
        )

    def describe_output(key: str) -> dict[str, Any]:
        values, datatype = outputs[key]
        entry = {"name": key, "datatype": datatype, "shape": (scores.row_count, *values.shape[1:])}
        if not requested[key]:
            return entry | {"data": (part["data"] for part, _ in encode_slices(key))}
        return entry | {"parameters": {"binary_data_size": binary_sizes[key]}}

    def stream_head() -> Iterator[bytes]:
        return stream_json(
            _build_document(options, scores.head, [*map(describe_output, requested)])
        )

    binary_sizes = {
        key: sum(len(payload) for _, payload in encode_slices(key))
        for key, is_binary in requested.items()
        if is_binary
    }
    json_length = sum(map(len, stream_head())) if binary_sizes else None
    payloads = (bytes(payload) for key in binary_sizes for _, payload in encode_slices(key))
    return _build_headers(scores.head.model, json_length), chain(stream_head(), payloads)


def _select_outputs(options: InferOptions, outputs: dict[str, Any]) -> dict[str, bool]:
    requested = options.outputs or dict.fromkeys(outputs, options.is_binary)
    if not requested.keys() <= outputs.keys():
        raise build_tensor_error(
            f"Each of 'outputs' must have one of the names {', '.join(outputs)}."
        )
    return requested


def _build_document(
    options: InferOptions, scores: Scores, entries: list[dict[str, Any]]
) -> dict[str, Any]:
    model = scores.model
    # The protocol's parameters are scalars, so lists are sent as JSON text.
    parameters: dict[str, Any] = {"model_id": model.id}
    if scores.warnings:
        parameters["warnings"] = dump_json(scores.warnings).decode()
    if len(model.classes) == 2:
        parameters["positive"] = model.positive
    elif model.classes:
        parameters["classes"] = dump_json(model.classes).decode()
    document: dict[str, Any] = {
        "model_name": model.name or model.id,
        "parameters": parameters,
        "outputs": entries,
    }
    if model.version:
        document["model_version"] = str(model.version)
    if options.id is not None:
        document["id"] = options.id
    return document


def _build_headers(model: Model, json_length: int | None) -> Headers:
    """`json_length` is None unless binary tensors follow the JSON."""
    if json_length is None:
        return [(MODEL_ID_HEADER, model.id), ("Content-Type", JSON)]
    return [
        (MODEL_ID_HEADER, model.id),
        ("Content-Type", "application/octet-stream"),
        (JSON_LENGTH_HEADER, str(json_length)),
    ]
