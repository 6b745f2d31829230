"""Runs R's glmnet in a subprocess, and times it from inside R."""

import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np

TIMEOUT_S = 50
_SCRIPT = """
suppressMessages(library(glmnet))
read <- function(name) readBin(name, "double", file.size(name) / 8)
y <- read("y"); x <- matrix(read("x"), length(y)); lambda <- read("lambda")
seconds <- system.time(fit <- {function}(x, y, family = "{family}", lambda = lambda,
  standardize = FALSE, thresh = {threshold}{options}))[["elapsed"]]
chosen <- if (is.null(fit$lambda.min)) min(fit$lambda) else fit$lambda.min
writeBin(c(seconds, chosen, as.numeric(coef(fit, s = chosen))), "result")
"""


def run_glmnet(family, x, y, lambdas, is_validating, threshold):
    """The seconds, the chosen (or last) λ and its θ, of a lasso path. None if it did not run."""
    if not shutil.which("Rscript"):
        print("glmnet is left out: install R and r-cran-glmnet.")
        return None
    script = _SCRIPT.format(
        function="cv.glmnet" if is_validating else "glmnet",
        family=family,
        threshold=threshold,
        options=", nfolds = 5" if is_validating else "",
    )
    with tempfile.TemporaryDirectory() as directory:
        for name, values in {"x": x.T, "y": y, "lambda": np.divide(lambdas, len(y))}.items():
            np.asarray(values, float).tofile(Path(directory, name))
        Path(directory, "fit.R").write_text(script)
        try:
            subprocess.run(["Rscript", "fit.R"], cwd=directory, check=True, timeout=TIMEOUT_S)
        except subprocess.TimeoutExpired:
            print(f"glmnet did not finish in {TIMEOUT_S} s.")
            return None
        result = np.fromfile(Path(directory, "result"))
    return result[0], result[1] * len(y), result[2:]
