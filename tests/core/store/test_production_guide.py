"""The guide's tables against what the code reads and reports."""

import os
import re
from pathlib import Path

import pytest

from regfit_core.errors import StartupError
from regfit_core.settings import Settings, load_settings
from tests.support.stack import get_clean_environment

GUIDE = (Path(__file__).parents[3] / "docs" / "production.md").read_text("utf-8")
DEFAULTS = dict(
    re.findall(r"^\| `(REGFIT_\w+)` \| (?:`(.*?)` )?\|", GUIDE.partition("## Settings")[2], re.M)
)


class RecordingEnvironment(dict):
    def __init__(self, variables):
        super().__init__(get_clean_environment() | variables)
        self.read_names = set()

    def __getitem__(self, name):
        self.read_names.add(name)
        return super().__getitem__(name)


def test_the_settings_table_lists_exactly_what_is_read_with_the_true_defaults(monkeypatch):
    environment = RecordingEnvironment(DEFAULTS)
    monkeypatch.setattr(os, "environ", environment)

    assert load_settings() == Settings()
    assert {name for name in environment.read_names if name.startswith("REGFIT_")} == set(DEFAULTS)


def test_wrong_settings_are_named_in_one_line_without_the_redis_password(monkeypatch):
    invalid_variables = {
        "REGFIT_PORT": "http",
        "REGFIT_WORKERS": "0",
        "REGFIT_REDIS_URL": "tcp://:sesame@db",
    }
    monkeypatch.setattr(os, "environ", RecordingEnvironment(invalid_variables))
    with pytest.raises(StartupError) as error:
        load_settings()

    (line,) = str(error.value).splitlines()
    assert set(re.findall(r"REGFIT_\w+", line)) == set(invalid_variables)
    assert "sesame" not in line


def test_the_metrics_table_lists_exactly_what_is_served(stack):
    served = re.findall(r"^# TYPE (regfit_\w+)", stack.http.get("/metrics").text, re.M)
    table = GUIDE.partition("## Metrics")[2].partition("## Settings")[0]
    assert set(re.findall(r"`(regfit_\w+)`", table)) == set(served)
