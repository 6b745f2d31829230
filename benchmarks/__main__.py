import importlib
import platform
import sys
import warnings
from importlib.metadata import version

import psutil
from sklearn.exceptions import ConvergenceWarning

from benchmarks.harness import Report
from regfit import RegfitWarning

PARTS = (
    "solvers",
    "glm",
    "sparse",
    "splines",
    "accuracy",
    "uploads",
    "scoring",
    "h2o_comparison",
    "jobs",
    "features",
)
LIBRARIES = ("numpy", "scipy", "polars", "granian", "celery", "scikit-learn", "glum")

chosen = sys.argv[1:] or PARTS
if unknown := set(chosen) - set(PARTS):
    sys.exit(f"There is no benchmark {unknown.pop()!r}. Choose from: {', '.join(PARTS)}.")
print(f"{psutil.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}")
print(", ".join(f"{name} {version(name)}" for name in LIBRARIES), flush=True)
# The peers run at loose tolerances on purpose. Every other warning is shown.
warnings.simplefilter("ignore", ConvergenceWarning)
warnings.simplefilter("ignore", RegfitWarning)
for part in chosen:
    importlib.import_module(f"benchmarks.{part}").run(Report())
