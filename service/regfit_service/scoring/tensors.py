"""Tensors of the Open Inference Protocol, as JSON or in its binary extension."""

import math
import struct
from typing import Any

import numpy as np
from numpy.typing import NDArray

from regfit_core.errors import InvalidInput, TooLarge
from regfit_core.limits import Limits, get_setting_name
from regfit_service.schemas.open_inference import BYTES, DTYPES

# Each BYTES element in binary is preceded by its length.
LENGTH = struct.Struct("<I")


def build_tensor_error(detail: str) -> InvalidInput:
    return InvalidInput("invalid_tensor", detail)


class Tensor:
    """`cells` is flat and row-major: a view of the request's bytes, or else JSON's own values."""

    __slots__ = ("cells", "row_count", "width")

    def __init__(self, cells: NDArray[Any] | list[Any], shape: list[int]) -> None:
        self.cells = cells
        self.row_count = shape[0]
        self.width = shape[1] if len(shape) == 2 else 1

    @property
    def is_numeric_array(self) -> bool:
        return not isinstance(self.cells, list) and self.cells.dtype.kind != "b"

    def get_column(self, index: int) -> NDArray[Any] | list[Any]:
        return self.cells[index :: self.width]


def decode_inputs(inputs: Any, binary: memoryview, limits: Limits) -> dict[str, Tensor]:
    if not isinstance(inputs, list) or not inputs:
        raise build_tensor_error(
            "'inputs' must be a list of tensors, each with name, shape and datatype."
        )
    tensors: dict[str, Tensor] = {}
    cell_count = 0
    for entry in inputs:
        name, shape, datatype = _parse_metadata(entry)
        if name in tensors:
            raise build_tensor_error(f"The input {name!r} is given twice.")
        count = math.prod(shape)
        cell_count += count
        if cell_count > limits.cells:
            raise TooLarge(
                "too_many_cells",
                f"The inputs have more than {limits.cells:,} cells ({get_setting_name('cells')}). "
                "Send fewer rows.",
            )
        size = get_parameters(entry).get("binary_data_size")
        values: NDArray[Any] | list[Any]
        if size is None:
            values = _decode_json(name, entry.get("data"), shape)
        elif type(size) is int and 0 <= size <= len(binary):
            values = _decode_binary(name, binary[:size], datatype, count)
            binary = binary[size:]
        else:
            raise build_tensor_error(
                f"The binary_data_size of {name!r} is not within the body's bytes."
            )
        if len(values) != count:
            raise build_tensor_error(
                f"The input {name!r} has {len(values)} values, but its shape is {shape}."
            )
        tensors[name] = Tensor(values, shape)
    if len(binary):
        raise build_tensor_error(
            f"The body has {len(binary)} bytes that no binary_data_size accounts for."
        )
    return tensors


def get_parameters(entry: dict[str, Any]) -> dict[str, Any]:
    parameters = entry.get("parameters") or {}
    if not isinstance(parameters, dict):
        raise build_tensor_error("'parameters' must be an object.")
    return parameters


def encode_output(
    name: str, values: NDArray[Any], datatype: str, binary: bool
) -> tuple[dict[str, Any], bytes | memoryview]:
    """The tensor's entry in `outputs`, and what to append to the JSON for it."""
    entry: dict[str, Any] = {"name": name, "datatype": datatype, "shape": values.shape}
    payload: bytes | memoryview
    if datatype == BYTES:
        texts = values.tolist()
        if not binary:
            return entry | {"data": texts}, b""
        framed = {text: LENGTH.pack(len(text.encode())) + text.encode() for text in set(texts)}
        payload = b"".join(map(framed.__getitem__, texts))
    else:
        flat = np.ascontiguousarray(values, DTYPES[datatype]).reshape(-1)
        if not binary:
            return entry | {"data": flat}, b""
        payload = flat.view(np.uint8).data
    return entry | {"parameters": {"binary_data_size": len(payload)}}, payload


def _parse_metadata(entry: Any) -> tuple[str, list[int], str]:
    if not isinstance(entry, dict) or not isinstance(name := entry.get("name"), str):
        raise build_tensor_error(
            "Each input must be an object with a name, a shape and a datatype."
        )
    shape, datatype = entry.get("shape"), entry.get("datatype")
    if not (
        isinstance(shape, list)
        and len(shape) in (1, 2)
        and all(type(size) is int and size > 0 for size in shape)
    ):
        raise build_tensor_error(
            f"The shape of {name!r} must be [rows] or [rows, inputs], neither 0."
        )
    if not isinstance(datatype, str) or (datatype != BYTES and datatype not in DTYPES):
        raise build_tensor_error(
            f"The datatype of {name!r} must be one of {', '.join(DTYPES)}, {BYTES}."
        )
    return name, shape, datatype


def _decode_json(name: str, data: Any, shape: list[int]) -> list[Any]:
    if not isinstance(data, list):
        raise build_tensor_error(f"The input {name!r} needs 'data', a list, or a binary_data_size.")
    if not (data and isinstance(data[0], list)):
        return data
    if not all(isinstance(row, list) and [len(row)] == shape[1:] for row in data):
        raise build_tensor_error(
            f"The rows in the data of {name!r} do not have its shape, {shape}."
        )
    return [cell for row in data for cell in row]


def _decode_binary(
    name: str, data: memoryview, datatype: str, count: int
) -> NDArray[Any] | list[str]:
    if datatype != BYTES:
        dtype = DTYPES[datatype]
        if len(data) != count * dtype.itemsize:
            raise build_tensor_error(
                f"The input {name!r} has {len(data)} bytes, "
                f"but {count} values of {datatype} take {count * dtype.itemsize}."
            )
        return np.frombuffer(data, dtype)
    texts: list[str] = []
    distinct: dict[str, str] = {}
    end = 0
    try:
        while end < len(data) and len(texts) < count:
            start = end + LENGTH.size
            end = start + LENGTH.unpack_from(data, end)[0]
            text = str(data[start:end], "utf-8")
            texts.append(distinct.setdefault(text, text))
    except struct.error, UnicodeDecodeError:
        end = -1
    if end != len(data):
        raise build_tensor_error(
            f"The input {name!r} must be {count} UTF-8 texts, each after its length."
        )
    return texts
