"""How well `"lambda": "auto"` predicts new rows, beside scikit-learn's own search."""

import numpy as np

from tests.support.accuracy import compute_loss_ratios


def run(report):
    report.print_section(
        "Loss on new rows, as a fraction of scikit-learn's", "problem", "mean", "median"
    )
    for kind in ("linear", "logistic"):
        for label, ratios in compute_loss_ratios(kind, seed_count=60).items():
            mean = np.exp(np.mean(np.log(ratios)))
            report.print_row(f"{kind}: {label}", f"{mean:.3f}", f"{np.median(ratios):.3f}")
