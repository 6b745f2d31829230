"""Draws plot data with matplotlib."""

from typing import Literal

ImageFormat = Literal["png", "svg"]
