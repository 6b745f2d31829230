import csv
import io
import json
from pathlib import Path

import pytest

from regfit_core.identifiers import generate_id
from regfit_core.samples import SAMPLES_DIRECTORY
from tests.support.stack import find_free_port

HOUSES = SAMPLES_DIRECTORY / "houses.csv"
FIT_HOUSES = ("fit", HOUSES, "--kind", "linear", "--target", "price")
CHURN = SAMPLES_DIRECTORY / "churn.csv"


@pytest.fixture
def name():
    return f"model-{generate_id()}"


def write_file(name: str, text: str) -> Path:
    Path(name).write_text(text)
    return Path(name)


def test_the_exercises_files_fit_as_they_are(regfit, reference):
    x, y = (reference / "ex5" / f"ex5Log{part}.dat" for part in "xy")

    output = regfit("fit", x, "--y", y, "--kind", "logistic", "--degree", 6, "--lambda", "0,1,10")

    for norm in ("7172.69", "4.24001", "0.938418"):
        assert norm in output.stdout


def test_the_demo_runs_on_the_exercises_files(regfit, reference):
    output = regfit("demo", "--data", reference / "ex5", "--out", "plots").stdout

    norms = [float(line.split()[1]) for line in output.splitlines() if "fit " in line]
    assert norms == pytest.approx([8.1687, 0.8098, 0.5931, 7172.7, 4.24, 0.9384], rel=1e-4)
    assert {path.name for path in Path("plots").iterdir()} == {"linear.png", "logistic.png"}


def test_a_target_in_its_own_file_joins_the_inputs(regfit, name):
    x, y = (
        write_file("x.dat", "  1.0e+00\n  2.0e+00\n  4.0e+00\n"),
        write_file("y.dat", "3\n5\n9\n"),
    )

    job = regfit("fit", x, "--y", y, "--kind", "linear", "--lambda", 0, "--name", name, "--json")

    assert json.loads(job.stdout)["model"]["theta"] == pytest.approx([1, 2])
    evaluation = json.loads(regfit("evaluate", name, x, "--y", y, "--json").stdout)
    assert evaluation["metrics"]["r2"] == pytest.approx(1)
    short = write_file("short.dat", "3\n5\n")
    assert "lengths" in regfit("fit", x, "--y", short, "--kind", "linear", exit_code=1).stderr


def test_a_fit_prints_tables_and_keeps_warnings_on_standard_error(regfit, name):
    output = regfit(
        *FIT_HOUSES, "--degree", "1,2", "--lambda", 1, "--name", name, "--plot", "a.svg"
    )

    for expected in (f"{name}@1", "best", "RMSE", "baseline", "area^2", "district=hills"):
        assert expected in output.stdout
    assert "left out" in output.stderr
    assert "left out" not in output.stdout
    assert "<svg" in Path("a.svg").read_text()


def test_predict_is_a_filter_that_says_which_class_the_probabilities_are_for(regfit, name):
    regfit("fit", "-", "--kind", "logistic", "--target", "churned", "--positive", "no",
           "--lambda", 1, "--name", name, stdin=CHURN.read_bytes())  # fmt: skip
    rows = b"who,plan,months,monthly_fee,support_calls\n007,basic,2,30,5\n008,gold,50,30,0\n"

    output = regfit("predict", name, "--keep", "who", stdin=rows)

    first, second = csv.DictReader(io.StringIO(output.stdout))
    assert (first["who"], first["prediction"], second["prediction"]) == ("007", "yes", "no")
    assert float(first["probability"]) < 0.5
    assert "for the class no" in output.stderr
    assert "gold" in output.stderr
    assert json.loads(regfit("predict", name, "--json", stdin=rows).stdout)["positive"] == "no"


def test_flags_resolve_a_sentinel_value(regfit):
    rows = "".join(f"{i},{i % 3},{2 * i}\n" for i in range(10))
    fit = ("fit", write_file("a.csv", f"a,b,y\n{rows}-200,-200,5\n-200,-200,6\n"))
    fit += ("--kind", "linear", "--target", "y", "--lambda", 0, "--missing", "drop", "--json")

    assert "--no-missing-values" in regfit(*fit, exit_code=1).stderr
    for flag, row_count in (("--missing-values=-200", 10), ("--no-missing-values", 12)):
        assert json.loads(regfit(*fit, flag).stdout)["model"]["rows"] == row_count


def test_promote_moves_the_alias_only_to_a_better_version(regfit, client, name):
    for degree in (1, 2, 1):
        regfit(*FIT_HOUSES, "--degree", degree, "--lambda", 1, "--name", name)
    check = ("--if-better-on", HOUSES)

    regfit("models", "promote", f"{name}@1", *check)
    regfit("models", "promote", f"{name}@3", *check, exit_code=3)
    assert client.model(name).version == 1, "a tie is not better"

    regfit("models", "promote", f"{name}@2", "--if-better-on", "-", stdin=HOUSES.read_bytes())
    promotion = json.loads(regfit("models", "promote", name, *check, "--json", exit_code=3).stdout)
    assert promotion["version"] == 3
    assert promotion["loss"] > promotion["previous_loss"]
    assert client.model(name).version == 2

    regfit("models", "promote", f"{name}@1")
    assert client.model(name).version == 1, "a rollback needs no evaluation"


def test_promote_does_not_compare_versions_on_different_rows_or_targets(regfit, client, name):
    regfit(*FIT_HOUSES, "--name", name)
    regfit(*FIT_HOUSES, "--name", name, "--degree", 2, "--missing", "drop")
    regfit("fit", HOUSES, "--kind", "linear", "--target", "bedrooms", "--name", name)
    regfit("models", "promote", f"{name}@1")

    for version in (2, 3):
        result = regfit(
            "models", "promote", f"{name}@{version}", "--if-better-on", HOUSES, exit_code=1
        )
        assert "cannot be compared" in result.stderr
    assert client.model(name).version == 1


def test_models_can_be_exported_imported_plotted_listed_and_deleted(regfit, name):
    model = json.loads(regfit(*FIT_HOUSES, "--json").stdout)["model"]
    exported = regfit("models", "export", model["id"]).stdout_bytes

    assert regfit("models", "import", "-", "--name", name, stdin=exported).stdout == f"{name}@1\n"
    assert json.loads(regfit("models", "show", name, "--json").stdout)["theta"] == model["theta"]
    assert "RMSE" in regfit("evaluate", name, HOUSES).stdout
    assert Path(regfit("plot", model["id"]).stdout.strip()).read_bytes().startswith(b"\x89PNG")
    regfit("models", "promote", name, "--alias", "canary")
    assert "canary" in regfit("models", "list", name).stdout
    assert "canary" in regfit("models", "delete", f"{name}@1", exit_code=1).stderr
    regfit("models", "unalias", name, "canary")
    regfit("models", "delete", f"{name}@1")
    regfit("models", "show", name, exit_code=1)


def test_jobs_and_datasets_can_be_managed(regfit):
    dataset = json.loads(regfit("datasets", "upload", HOUSES, "--json").stdout)["id"]
    assert "houses.csv" in regfit("datasets", "list").stdout
    assert "category" in regfit("datasets", "show", dataset).stdout

    fit = ("fit", "--dataset", dataset, "--kind", "linear", "--target", "price")
    job = regfit(*fit, "--features", "area,age", "--no-wait").stdout.strip()

    assert json.loads(regfit("jobs", "wait", job, "--json").stdout)["model"]["terms"] == [
        *("1", "area", "age")
    ]
    assert "succeeded" in regfit("jobs", "show", job).stdout
    assert job in regfit("jobs", "list").stdout
    assert "succeeded" in regfit("jobs", "cancel", job, exit_code=1).stderr
    for group, item_id in (("jobs", job), ("datasets", dataset)):
        regfit(group, "delete", item_id)
        regfit(group, "show", item_id, exit_code=1)


def test_exit_codes_distinguish_failure_usage_and_no_server(regfit, name):
    separable = ("fit", write_file("a.csv", "x,y\n1,0\n2,0\n3,1\n4,1\n"), "--target", "y")
    separable += ("--kind", "logistic")

    failed = regfit(*separable, "--lambda", 0, "--json", exit_code=1)
    assert json.loads(failed.stdout)["error"]["code"] == "separable"
    assert "separable" in regfit(*separable, "--lambda", "0,1").stdout
    unconverged = regfit(
        *separable, "--lambda", 0.01, "--max-iterations", 1, "--name", name, exit_code=1
    )
    assert "not published" in unconverged.stderr
    regfit(*separable, "--lambda", "nan", exit_code=2)
    regfit("fit", "absent.csv", "--kind", "linear", "--target", "y", exit_code=2)
    assert (
        "regfit up"
        in regfit("status", "--url", f"127.0.0.1:{find_free_port()}", exit_code=4).stderr
    )


def test_a_columns_name_stays_text_on_the_terminal(regfit):
    table = json.dumps([{"[red]a\x1b]0;x\x07:smile:": i, "y": i * i} for i in range(6)])

    output = regfit("fit", write_file("a.json", table), "--kind", "linear", "--target", "y")

    assert r"[red]a\x1b]0;x\x07:smile:" in output.stdout
    assert "\x1b" not in output.output
