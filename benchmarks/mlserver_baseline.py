"""MLServer with the same pipeline in four configurations, all its optional overheads off."""

import json
import os
import subprocess
from contextlib import contextmanager, suppress

import httpx
import numpy as np

from benchmarks.harness import create_peer_environment
from tests.support.stack import find_free_port
from tests.support.waiting import wait_until

_NUMPY_RUNTIME = """
import joblib
import numpy as np
from mlserver import MLModel
from mlserver.codecs import NumpyCodec
from mlserver.types import InferenceResponse


class Runtime(MLModel):
    async def load(self):
        terms, model = joblib.load(self.settings.parameters.uri)
        self.theta = np.zeros((terms.degree + 1,) * 2)
        self.theta[tuple(terms.powers_.T)] = model.coef_[0]
        self.theta[0, 0] = model.intercept_[0]
        return True

    async def predict(self, payload):
        x = NumpyCodec.decode_input(payload.inputs[0])
        powers = np.polynomial.polynomial.polyvander(x.T, len(self.theta) - 1)
        probabilities = 1 / (1 + np.exp(-(powers[0] @ self.theta * powers[1]).sum(axis=1)))
        outputs = [NumpyCodec.encode_output("predict_proba", probabilities)]
        return InferenceResponse(model_name=self.name, outputs=outputs)
"""
# A pickle from this project's scikit-learn would not load in MLServer's, so it is fitted there.
_FIT_PIPELINE = """
import joblib
import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures

data = np.load("training.npz")
estimator = LogisticRegression(solver="newton-cholesky", tol=1e-12)
pipeline = make_pipeline(PolynomialFeatures(int(data["degree"])), estimator)
joblib.dump(pipeline.fit(data["x"], data["y"]), "model.joblib")
"""
# MLServer 1.7.1 runs on Python 3.11, for which scikit-learn 1.9 is the last release.
_PYTHON = "3.11"
_REQUIREMENTS = (
    "mlserver==1.7.1",
    "mlserver-sklearn==1.7.1",
    "uvloop==0.21",
    "scikit-learn==1.9.1",
)
_BATCHING = {"max_batch_size": 16, "max_batch_time": 0.002}
CONFIGURATIONS = {
    "sklearn": {"implementation": "mlserver_sklearn.SKLearnModel"},
    "sklearn-batched": {"implementation": "mlserver_sklearn.SKLearnModel", **_BATCHING},
    "numpy": {"implementation": "runtime.Runtime"},
    "numpy-batched": {"implementation": "runtime.Runtime", **_BATCHING},
}


@contextmanager
def run_mlserver(directory, x, y, degree):
    """Yields each configuration's inference URL."""
    home = create_peer_environment("mlserver", *_REQUIREMENTS, python=_PYTHON)
    directory.mkdir()
    np.savez(directory / "training.npz", x=x, y=y, degree=degree)
    subprocess.run([home / "bin" / "python", "-c", _FIT_PIPELINE], cwd=directory, check=True)
    parameters = {"uri": str(directory / "model.joblib"), "extra": {"predict_fn": "predict_proba"}}
    for name, settings in CONFIGURATIONS.items():
        (model_directory := directory / name).mkdir()
        (model_directory / "runtime.py").write_text(_NUMPY_RUNTIME)
        model_settings = settings | {"name": name, "parameters": parameters}
        (model_directory / "model-settings.json").write_text(json.dumps(model_settings))
    ports = {f"{kind}_port": find_free_port() for kind in ("http", "grpc", "metrics")}
    minimal_settings = {
        "parallel_workers": 0,
        "debug": False,
        "gzip_enabled": False,
        "metrics_endpoint": None,
    }
    (directory / "settings.json").write_text(
        json.dumps({"host": "127.0.0.1"} | ports | minimal_settings)
    )

    base = f"http://127.0.0.1:{ports['http_port']}/v2/models"

    def is_loaded():
        with suppress(httpx.TransportError):
            return all(
                httpx.get(f"{base}/{n}/ready", trust_env=False).is_success for n in CONFIGURATIONS
            )

    command, env = [home / "bin" / "mlserver", "start", "."], os.environ | {"DO_NOT_TRACK": "1"}
    with (directory / "log").open("w") as log:
        process = subprocess.Popen(command, cwd=directory, env=env, stdout=log, stderr=log)
    try:
        wait_until(is_loaded, 90)
        yield {name: f"{base}/{name}/infer" for name in CONFIGURATIONS}
    finally:
        process.kill()
        process.wait()
