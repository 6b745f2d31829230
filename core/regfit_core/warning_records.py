"""Warnings that are attached to a model, a dataset or a batch of scores."""

from typing import TypedDict


class WarningRecord(TypedDict):
    code: str
    message: str


def create_warning(code: str, message: str) -> WarningRecord:
    return {"code": code, "message": message}
