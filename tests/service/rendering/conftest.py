"""Plot data from real fits."""

import pytest

from regfit_core.plots.catalog import build_plot, list_available_plots
from tests.support.fitting import run_fit


def _fit(kind, x, y, **options):
    return run_fit(kind, x, y, **{"lambda_": 1.0} | options)


@pytest.fixture(scope="session")
def fit_plots():
    """Every plot of the best model, by name."""

    def build_plots(kind, x, y, **options):
        result = _fit(kind, x, y, **options)
        best = result.candidates[result.best]
        names = list_available_plots(best.model, best.plot_data)
        return {name: build_plot(best.model, best.plot_data, name, points=60) for name in names}

    return build_plots


@pytest.fixture(scope="session")
def fit_panels():
    def build_panel(candidate, best):
        model, error = candidate.model, candidate.error
        first = model and list_available_plots(model, candidate.plot_data)[0]
        return {
            "degree": candidate.degree,
            "lambda": candidate.lambda_,
            "norm_theta": model and model.document["norm_theta"],
            "cv_loss": candidate.cv_loss,
            "error": error and {"code": error.code, "message": error.detail},
            "best": best,
            "plot": model and build_plot(model, candidate.plot_data, first, points=40),
        }

    def build_panels(kind, x, y, **options):
        result = _fit(kind, x, y, **options)
        return [
            build_panel(candidate, i == result.best)
            for i, candidate in enumerate(result.candidates)
        ]

    return build_panels
