"""Ten public tables in the reference data's suite/, and what two peers achieve on them."""

import gzip
import io

# The kind, the target, and the held-out loss of scikit-learn 1.10's boosted trees and of EBM.
SUITE = {
    "adult": ("logistic", "income", 0.29252, 0.28799),
    "telco": ("logistic", "Churn", 0.43383, 0.42219),
    "phoneme": ("logistic", "oral", 0.27023, 0.27942),
    "credit": ("logistic", "default", 0.48409, 0.47326),
    "bikes": ("linear", "cnt", 40.632, 51.178),
    "california": ("linear", "median_house_value", 45518, 46672),
    "diamonds": ("linear", "price", 542.42, 625.87),
    "concrete": ("linear", "strength", 4.814, 4.3033),
    "medical": ("linear", "charges", 4859.2, 4803.1),
    "abalone": ("linear", "rings", 2.1894, 2.1497),
}


def split_table(reference, name):
    """The first three quarters of the rows and the rest, each as CSV."""
    data = gzip.decompress((reference / "suite" / f"{name}.csv.gz").read_bytes())
    header, *rows = data.splitlines(keepends=True)
    count = len(rows) * 3 // 4
    return b"".join([header, *rows[:count]]), b"".join([header, *rows[count:]])


def measure_held_out_loss(model, data):
    """RMSE or log loss, for a model of the Python client."""
    metrics = model.evaluate(io.BytesIO(data))["metrics"]
    return metrics["rmse"] if "rmse" in metrics else metrics["log_loss"]
