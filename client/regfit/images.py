"""Plot images, rendered by the server."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, TypedDict

from regfit.connection import Connection
from regfit.errors import InvalidInput

ImageFormat = Literal["png", "svg"]


class PlotOptions(TypedDict, total=False):
    format: ImageFormat
    range: Sequence[float] | None
    points: int | None
    input: str | Sequence[str] | None


@dataclass(frozen=True)
class PlotImage:
    """A rendered plot, which a notebook displays inline."""

    name: str
    format: ImageFormat
    content: bytes = field(repr=False)

    def save(self, path: str | os.PathLike[str]) -> None:
        file = Path(path).expanduser()
        if file.suffix.lower() != f".{self.format}":
            raise InvalidInput(
                "wrong_format",
                f"This image is {self.format.upper()}, so the file name must end in "
                f".{self.format}. Pass format= to get another format.",
            )
        file.write_bytes(self.content)

    def _repr_png_(self) -> bytes | None:
        return self.content if self.format == "png" else None

    def _repr_svg_(self) -> str | None:
        return self.content.decode() if self.format == "svg" else None


def fetch_image(
    connection: Connection,
    path: str,
    format: ImageFormat = "png",
    range: Sequence[float] | None = None,
    points: int | None = None,
    input: str | Sequence[str] | None = None,
) -> PlotImage:
    grid = {"range": None if range is None else ",".join(map(str, range)), "points": points}
    inputs = [input] if isinstance(input, str) else list(input or ())
    response = connection.request("GET", f"{path}.{format}", params=grid | {"input": inputs})
    return PlotImage(path.rpartition("/")[2], format, response.content)
