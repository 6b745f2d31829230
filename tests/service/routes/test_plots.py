from xml.etree import ElementTree

import numpy as np
import pytest

from tests.service.http_helpers import assert_problem, import_model

PNG = b"\x89PNG"


def test_every_listed_plot_has_data(stack, binary_model):
    url = f"/v1/models/{binary_model['id']}/plots"
    names = stack.http.get(url).json()["plots"]

    assert {"boundary", "surface", "roc", "cost"} <= set(names)
    assert [stack.http.get(f"{url}/{name}").json()["plot"] for name in names] == names


def test_the_boundary_of_a_flat_ellipse_is_flat(stack, binary_model):
    plot = stack.http.get(f"/v1/models/{binary_model['id']}/plots/boundary?range=-1,1,-1,1").json()

    assert np.abs(np.vstack(plot["lines"])).max(axis=0) == pytest.approx([0.8, 0.4], abs=0.08)


def test_range_and_points_set_the_grid(stack, linear_model):
    plot = stack.http.get(
        f"/v1/models/{linear_model['id']}/plots/surface?range=0,1,0,2&points=3"
    ).json()

    assert (plot["x"], plot["y"]) == ([0, 0.5, 1], [0, 1, 2])
    assert plot["z"][2][1] == pytest.approx(20.5, abs=0.01)


def test_an_extension_gives_the_image_for_that_grid(stack, binary_model):
    url = f"/v1/models/{binary_model['id']}/plots/boundary"

    png, svg = stack.http.get(f"{url}.png"), stack.http.get(f"{url}.svg")

    assert (png.headers["Content-Type"], png.content[:4]) == ("image/png", PNG)
    assert ElementTree.fromstring(svg.content).tag.endswith("svg")
    assert "default-src 'none'" in svg.headers["Content-Security-Policy"]
    assert stack.http.get(f"{url}.png?range=0,1,0,1").content != png.content


def test_a_comparison_outlives_a_failed_candidate_and_a_deleted_one(stack):
    job = stack.fit(kind="logistic", x=[1, 2, 3, 4, 5, 6], y=[0, 0, 0, 1, 1, 1], lambda_=[0, 1, 10])
    url = f"/v1/jobs/{job['id']}/plots/compare.png"
    assert job["candidates"][0]["error"]["code"] == "separable"

    before = stack.http.get(url).content
    stack.http.delete(f"/v1/models/{job['model']['id']}").raise_for_status()
    after = stack.http.get(url).content

    assert before[:4] == after[:4] == PNG
    assert before != after


def test_a_job_with_no_models_yet_has_no_comparison(authenticated_stack):
    job = authenticated_stack.http.post(
        "/v1/jobs", json={"kind": "linear", "x": [1, 2, 3], "y": [1, 2, 4]}
    ).json()

    assert_problem(
        authenticated_stack.http.get(f"/v1/jobs/{job['id']}/plots/compare.svg"),
        409,
        expected_text="queued",
    )


def test_an_imported_model_has_the_plots_that_need_no_training_rows(stack, model_export):
    url = f"/v1/models/{import_model(stack, model_export)['id']}/plots"

    assert stack.http.get(url).json()["plots"] == ["surface", "effect", "cost"]


@pytest.mark.parametrize(
    ("path_suffix", "status", "expected_text"),
    [
        ("curve.png", 404, "boundary"),
        ("boundary.gif", 404, "boundary"),
        ("boundary.png?points=1001", 422, "REGFIT_MAX_PLOT_POINTS"),
        ("effect.png?input=absent", 422, "absent"),
        ("effect?input=a&input=b&input=c", 422, "'input'"),
        ("boundary?points=1", 422, "'points'"),
        ("boundary?range=0,1", 422, "4 numbers"),
        ("boundary?range=0,1,0,inf", 422, "'range"),
        ("boundary.svg?range=1,0,0,1", 422, "low"),
    ],
)
def test_a_plot_that_cannot_be_made_is_rejected_by_name(
    stack, binary_model, path_suffix, status, expected_text
):
    assert_problem(
        stack.http.get(f"/v1/models/{binary_model['id']}/plots/{path_suffix}"),
        status,
        expected_text=expected_text,
    )
