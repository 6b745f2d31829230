import io
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from xml.etree import ElementTree

import numpy as np
import pytest
from matplotlib.colors import to_rgb
from PIL import Image

from regfit_core.plots.catalog import build_plot
from regfit_service.rendering.comparison import build_comparison_figure
from regfit_service.rendering.figures import TITLES, build_figure
from regfit_service.rendering.render import render_comparison, render_plot
from regfit_service.rendering.style import get_color
from tests.support.fitting import run_fit

# matplotlib only warns about an empty range, a skipped label or an overflow.
# A socket that an earlier test left open may be collected here, which is unrelated to rendering.
pytestmark = pytest.mark.filterwarnings("error", "ignore::ResourceWarning")

SVG = "{http://www.w3.org/2000/svg}"
A, B, C = np.random.default_rng(0).uniform(-1, 1, (3, 120))
NOISY_LABELS = (A + 0.5 * C > 0).tolist()


def extract_texts(svg: bytes) -> list[str]:
    return ["".join(text.itertext()) for text in ElementTree.fromstring(svg).iter(f"{SVG}text")]


@pytest.fixture(scope="module")
def classifier_plots(fit_plots):
    return fit_plots("logistic", {"age": A, "dose": B}, NOISY_LABELS, lambda_=[0.25, 1e6])


@pytest.fixture(scope="module")
def plots_by_name(fit_plots, classifier_plots):
    plots = fit_plots("linear", {"age": A}, (A + C).tolist(), lambda_=0.25) | classifier_plots
    lasso_plots = fit_plots("linear", {"age": A, "dose": B}, A + C, lambda_="auto", l1_ratio=1)
    return plots | {"coefficients": lasso_plots["coefficients"] | {"lambda": 0.25}}


@pytest.mark.parametrize("name", TITLES)
def test_every_plot_has_lambda_in_its_title_labelled_axes_and_a_legend(plots_by_name, name):
    plot = plots_by_name[name]
    svg = render_plot(plot, "svg")
    rendered = " ".join(extract_texts(svg))
    assert ", λ = 0.25" in rendered
    assert plot["x_label"] in rendered
    assert plot["y_label"] in rendered
    assert b'id="legend_1"' in svg
    assert Image.open(io.BytesIO(render_plot(plot, "png"))).width > 800


@pytest.mark.parametrize("options", [{"degree": 2}, {"basis": "spline"}], ids=str)
@pytest.mark.parametrize(
    ("inputs", "expected_text"),
    [(["age"], "age: missing cells"), (["zone"], "30 most frequent of 40"), (["zone", "age"], "×")],
)
def test_an_effect_names_its_basis_panels_and_classes(options, inputs, expected_text):
    x = {"age": np.where(B > 0.8, None, A), "zone": [f"z{i % 40}" for i in range(len(A))]}
    y = np.array(["low", "middle", "high"])[np.digitize(A + C, [-0.4, 0.4])]
    options = options | {"lambda_": 1, "missing": "indicator", "interactions": [["age", "zone"]]}
    candidate = run_fit("logistic", x, y, **options).candidates[0]
    plot = build_plot(candidate.model, candidate.plot_data, "effect", points=50, inputs=inputs)
    rendered = " ".join(extract_texts(render_plot(plot, "svg")))
    assert options.get("basis", "degree 2") in rendered
    assert expected_text in rendered
    assert "middle" in rendered


def test_a_boundary_states_the_offset_that_it_assumes(fit_plots):
    plot = fit_plots("logistic", {"a": A, "b": B, "prior": C}, NOISY_LABELS, offset="prior")
    assert "at prior = 0" in " ".join(extract_texts(render_plot(plot["boundary"], "svg")))


def test_regions_are_tinted_on_the_side_where_their_class_is_predicted(fit_plots):
    corner = ((A > 0.2) & (B < -0.2)).tolist()
    plot = fit_plots("logistic", {"a": A, "b": B}, corner, degree=2, lambda_=0.01)["boundary"]
    plot |= {"points": []}
    pixels = np.asarray(Image.open(io.BytesIO(render_plot(plot, "png"))).convert("RGB"))
    (axes,) = build_figure(plot).axes

    def get_class_at(a, b):
        x, y = axes.transData.transform((a, b))
        tint = 1 - pixels[len(pixels) - int(y), int(x)] / 255
        class_colors = np.array([1 - np.array(to_rgb(get_color(i))) for i in range(2)])
        return int(np.argmax(class_colors @ tint / np.linalg.norm(class_colors, axis=1)))

    assert [get_class_at(0.8, -0.8), get_class_at(-0.8, 0.8), get_class_at(0.8, 0.8)] == [1, 0, 0]


def test_an_overfitted_curve_leaves_the_data_half_of_the_height(fit_plots):
    x, y = [0, 0.1, 0.2, 0.3, 0.4, 0.5, 3], [0, 1, 0, 1, 0, 1, 0]
    plot = fit_plots("linear", x, y, degree=6, lambda_=0)["curve"]
    assert np.ptp(plot["y"]) > 1000
    low, high = build_figure(plot).axes[0].get_ylim()
    assert -0.55 < low < 0 < 1 < high < 1.55


@pytest.mark.parametrize(
    ("name", "rendered"),
    [
        (r"$\frac{ in $", r"$\frac{ in $"),
        ("<script>x()</script>", "<script>x()</script>"),
        ("_hidden", "_hidden"),
        ("a\x00b\x1b\ufffe\nc", "a b   c"),
        ("面积", "面积"),
        ("n" * 5000, "n" * 20),
    ],
    ids=["dollars", "markup", "underscore", "control", "chinese", "long"],
)
def test_names_and_labels_stay_text(fit_plots, name, rendered):
    labels = np.array(["p", "q", "r"])[np.arange(120) % 3].tolist()
    plot = fit_plots("logistic", {"a": A, "b": B}, labels)["boundary"]
    plot |= {
        "x_label": name,
        "classes": [name, "q", "r"],
        "points": [[a, b, name if label == "p" else label] for a, b, label in plot["points"]],
    }
    svg = render_plot(plot, "svg")
    assert (
        sum(text.startswith(rendered) for text in extract_texts(svg)) == 2
    )  # on the axis and in the legend
    assert max(map(len, extract_texts(svg))) < 80
    assert not list(ElementTree.fromstring(svg).iter(f"{SVG}script"))
    assert render_plot(plot, "png").startswith(b"\x89PNG")


def test_many_classes_differ_in_color_or_marker_and_the_legend_is_truncated(fit_plots):
    labels = [f"kind {i % 40:02}" for i in range(120)]
    plot = fit_plots("logistic", {"a": A, "b": B}, labels)["boundary"]
    styles = {(line.get_color(), line.get_marker()) for line in build_figure(plot).axes[0].lines}
    assert len(styles) == 40
    rendered = extract_texts(render_plot(plot, "svg"))
    assert f"{40 - sum(text.startswith('kind') for text in rendered)} more" in rendered


def test_a_date_axis_shows_dates(fit_plots):
    days = [f"{year}-01-15" for year in range(2015, 2025)]
    plot = fit_plots("linear", {"day": days}, list(range(10)))["curve"]
    assert "2020" in extract_texts(render_plot(plot, "svg"))
    out_of_range = plot | {"x": np.linspace(-1e9, 1e9, len(plot["x"])).tolist()}
    assert "1e9" in extract_texts(render_plot(out_of_range, "svg"))


@pytest.mark.parametrize(
    ("kind", "x", "y", "options"),
    [
        ("linear", [1, 2, 3], [5, 5, 5], {"lambda_": 0}),
        ("linear", [[1, 1], [2, 4], [3, 2]], [5, 5, 5], {}),
        ("linear", [1e-200, 2e-200, 4e-200], [1e100, 3e100, 2e100], {}),
        ("linear", {"a": A}, (A * C).tolist(), {"degree": [1, 2, 3]}),
        ("logistic", {"a": A}, NOISY_LABELS, {"positive": False, "lambda_": [0, 1]}),
        ("logistic", {"a": A, "b": B}, np.digitize(A + C, [-0.5, 0.5]).tolist(), {}),
        ("logistic", {"a": A}, np.digitize(A + C, [-0.5, 0.5]).tolist(), {}),
    ],
    ids=["flat", "flat surface", "extreme", "degrees", "one input", "three classes", "3 curves"],
)
def test_degenerate_models_render_with_or_without_points(fit_plots, kind, x, y, options):
    for name, plot in fit_plots(kind, x, y, **options).items():
        by_degree = name == "path" and "degree" in options
        assert ("degree" if by_degree else plot["x_label"]) in extract_texts(
            render_plot(plot, "svg")
        )
        if name in ("curve", "boundary", "surface"):
            assert plot["x_label"] in extract_texts(render_plot(plot | {"points": []}, "svg"))


def test_a_grid_that_overflowed_is_drawn_empty(plots_by_name):
    curve, surface = plots_by_name["curve"], plots_by_name["surface"]
    for plot in (
        curve | {"y": [None] * len(curve["x"]), "points": []},
        curve | {"y": [1.7e308, -1.7e308] * (len(curve["x"]) // 2)},
        surface | {"z": [[None] * len(surface["x"])] * len(surface["y"])},
    ):
        assert "age" in extract_texts(render_plot(plot, "svg"))


def test_two_thousand_rows_keep_an_svg_small(fit_plots):
    x = np.random.default_rng(1).normal(size=2000)
    svg = render_plot(fit_plots("linear", x.tolist(), np.sin(3 * x).tolist())["curve"], "svg")
    assert svg.count(b"<use") < 50
    assert len(svg) < 150_000


def test_threads_draw_the_same_bytes_as_one(plots_by_name):
    plots = [plots_by_name["curve"], plots_by_name["boundary"]]
    sequential = [render_plot(plot, "svg") for plot in plots]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(render_plot, plots * 2, ["svg"] * 4)) == sequential * 2


def test_matplotlib_is_loaded_only_to_draw():
    check = "import sys, regfit_service.app; sys.exit('matplotlib' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check], check=False).returncode == 0


def test_a_comparison_shares_its_axes_and_marks_the_best(fit_panels):
    x, y = A[:12].tolist(), (A[:12] ** 2 + 0.1 * C[:12]).tolist()
    panels = fit_panels("linear", x, y, degree=8, lambda_=[0, 0.1, 1000])
    assert len({axes.axis() for axes in build_comparison_figure(panels).axes}) == 1
    rendered = extract_texts(render_comparison(panels, "svg"))
    assert [text for text in rendered if text.startswith("λ")] == [
        "λ = 0",
        "λ = 0.1  ★ best",
        "λ = 1,000",
    ]
    assert f"‖θ‖ = {panels[1]['norm_theta']:.4g}  ·  CV loss {panels[1]['cv_loss']:.4g}" in rendered


def test_a_comparison_shows_the_error_of_a_candidate_without_a_plot(fit_panels):
    panels = fit_panels("logistic", [1, 2, 3, 4, 5, 6], [0, 0, 0, 1, 1, 1], lambda_=[0, 1, 2])
    panels[2]["plot"] = None
    rendered = " ".join(extract_texts(render_comparison(panels, "svg")))
    assert panels[0]["error"]["message"][:60] in rendered
    assert "has been deleted" in rendered
    assert "Candidates by λ" in " ".join(extract_texts(render_comparison(panels[::2], "svg")))


def test_models_of_many_inputs_are_compared_by_roc(fit_panels):
    panels = fit_panels("logistic", {"a": A, "b": B, "c": C**2}, NOISY_LABELS, degree=[1, 2])
    rendered = extract_texts(render_comparison(panels, "svg"))
    assert "ROC curve by degree and λ" in rendered
    assert any(text.startswith("degree 2, λ = 1") for text in rendered)


def test_a_grid_of_degrees_and_lambdas_has_a_row_for_each_degree(fit_panels):
    panels = fit_panels("linear", A, A * C, degree=[1, 2, 3], lambda_=[1, 10])
    rows = {
        (axes.get_position().y0, axes.get_title("left").partition(",")[0])
        for axes in build_comparison_figure(panels).axes
    }
    assert [degree for _, degree in sorted(rows)] == ["degree 3", "degree 2", "degree 1"]


def test_sixty_four_candidates_fit_in_one_image_of_bounded_size(fit_panels):
    x = np.random.default_rng(2).normal(size=(2000, 3))
    panels = fit_panels("linear", x.tolist(), (x[:, 0] ** 3).tolist(), lambda_=list(range(64)))
    figure = build_comparison_figure(panels)
    assert len(figure.axes) == 64
    assert max(figure.bbox.size) < 3000
    assert sum(len(line.get_xdata()) for axes in figure.axes for line in axes.lines) < 13_000
