import runpy
import tomllib

import pytest

from regfit_core.samples import SAMPLES_DIRECTORY
from tests.support.commands import REPOSITORY_ROOT


def test_the_samples_are_what_the_script_writes_and_the_wheel_ships(tmp_path):
    runpy.run_path(str(REPOSITORY_ROOT / "data" / "generate.py"))["write_samples"](tmp_path)
    build = tomllib.loads((REPOSITORY_ROOT / "pyproject.toml").read_text())["tool"]["hatch"][
        "build"
    ]

    written = {path.name: path.read_text() for path in tmp_path.iterdir()}

    assert written == {path.name: path.read_text() for path in SAMPLES_DIRECTORY.glob("*.csv")}
    assert {f"data/{name}" for name in written} <= set(build["targets"]["wheel"]["force-include"])


@pytest.mark.parametrize(("kind", "degree"), [("linear", 5), ("logistic", 6)])
def test_the_classic_samples_overfit_at_0_and_underfit_at_10(client, kind, degree):
    file = SAMPLES_DIRECTORY / f"{kind}.csv"

    job = client.submit(file, target="y", kind=kind, degree=degree, lambda_=[0, 1, 10]).wait()

    overfit, good, underfit = (client.model(item["model_id"]) for item in job.candidates)
    assert job.result().id == good.id
    assert overfit.converged
    assert overfit.norm_theta > 10 * good.norm_theta
    assert 2 * overfit.cost < good.cost < underfit.cost
