"""Runs the examples of the current docs, and of the first release's, against a live server."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.stack import get_clean_environment

ROOT = Path(__file__).parents[3]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
RELEASED_COMMIT = "1dea0d3"
RELEASED_TOPICS = ("clients", "api", "tables", "maths", "production")
RELEASED_PAGES = ["README.md", *(f"docs/{topic}.md" for topic in RELEASED_TOPICS)]
INTERPRETERS = {"sh": ["bash", "-euo", "pipefail", "-c"], "python": [sys.executable, "-c"]}
SEPARATOR = "--- end of example ---"
PRINT_SEPARATOR = {"sh": f"echo '{SEPARATOR}'\n", "python": f"print('{SEPARATOR}')\n"}
# The code of an example, and the json or text block, if any, that follows it with at most one
# line of prose between them.
EXAMPLE = r"^```{}\n((?:(?!```).*\n)*)```\n(?:\n(?:.*:\n\n)?```(json|text)\n((?:(?!```).*\n)*)```)?"


def find_examples(text, language):
    return re.findall(EXAMPLE.format(language), text, re.MULTILINE)


def run_examples(text, stack, directory):
    """Runs one script per language. Returns (format, shown, actual) for each example."""
    shutil.copytree(ROOT / "data", directory / "data")
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    env = get_clean_environment() | {"PATH": path, "REGFIT_URL": stack.url}
    outputs = []
    for language, interpreter in INTERPRETERS.items():
        examples = find_examples(text, language)
        assert len(examples) == text.count(f"```{language}\n")
        script = "".join(code + PRINT_SEPARATOR[language] for code, *_ in examples)
        script = script.replace("localhost:8000", f"127.0.0.1:{stack.port}")
        result = subprocess.run(
            [*interpreter, script], cwd=directory, env=env, capture_output=True, text=True
        )
        assert result.returncode == 0, result.stdout[-2000:] + result.stderr[-2000:]
        assert not re.search(r'"status": ?"failed"', result.stdout)
        assert '"request_id"' not in result.stdout, "an example got an error response"
        printed = result.stdout.split(SEPARATOR)[:-1]
        outputs += [(*example[1:], text) for example, text in zip(examples, printed, strict=True)]
    return outputs


def normalize_output(text, format_):
    """Masks generated ids. JSON is parsed, with its numbers rounded to 9 significant digits."""
    text = re.sub(r"\b[0-9a-f]{24}\b", "ID", text).strip()
    if format_ == "json":
        return json.loads(text, parse_float=lambda number: float(f"{float(number):.9g}"))
    return text


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if re.search("```(sh|python)\n", page.read_text())],
    ids=lambda page: page.name,
)
def test_the_examples_run_and_print_the_output_shown(page, stack, tmp_path):
    for format_, shown, actual in run_examples(page.read_text(), stack, tmp_path):
        if format_:
            assert normalize_output(actual, format_) == normalize_output(shown, format_)


@pytest.mark.parametrize(("page", "format_"), [("README.md", "json"), ("docs/tables.md", "text")])
def test_shown_output_is_recognized(page, format_):
    assert format_ in [example[1] for example in find_examples((ROOT / page).read_text(), "sh")]


def test_the_error_response_shown_is_the_servers(stack):
    (shown,) = re.findall(
        r'```json\n({"type".*?)```', (ROOT / "docs/api.md").read_text(), re.DOTALL
    )
    request = {"kind": "linear", "x": [1, 2], "y": [1, 2], "lamda": 1}
    actual = stack.http.post("/v1/jobs", json=request).json()
    assert actual == json.loads(shown) | {"request_id": actual["request_id"]}


def test_the_released_examples_still_run(new_stack, tmp_path):
    """Error messages may be reworded, so only the JSON outputs are compared."""
    git = ["git", "-C", ROOT]
    probe = [*git, "cat-file", "-e", RELEASED_COMMIT]
    if not shutil.which("git") or subprocess.run(probe, capture_output=True).returncode:
        pytest.skip(f"This checkout does not have commit {RELEASED_COMMIT}")

    stack = new_stack().start()
    for page in RELEASED_PAGES:
        text = subprocess.check_output([*git, "show", f"{RELEASED_COMMIT}:{page}"], text=True)
        for format_, shown, actual in run_examples(text, stack, tmp_path / Path(page).stem):
            if format_ == "json":
                assert normalize_output(actual, format_) == normalize_output(shown, format_)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_make_targets_exist(page):
    text = page.read_text()
    for target in re.findall(r"\]\((?!https?:)([^)#]+)", text):
        assert (page.parent / target).exists(), target
    targets = re.findall(r"^([\w-]+):", (ROOT / "Makefile").read_text(), re.MULTILINE)
    assert set(re.findall(r"(?:`|^|&& |\$ )make ([\w-]+)", text, re.MULTILINE)) <= set(targets)
