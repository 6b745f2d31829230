"""Seeded data for the benchmarks."""

import numpy as np
import polars as pl
from scipy.special import expit


def generate_arrays(kind, rows, inputs, correlation=0.0, seed=0):
    """A ring like the classic exercise's in the first two inputs, plus a slope in each.

    `correlation` is that of each input with the one before it.
    """
    generator = np.random.default_rng(seed)
    x = generator.uniform(-1, 1, (rows, inputs))
    for i in range(1, inputs if correlation else 0):
        x[:, i] = correlation * x[:, i - 1] + np.sqrt(1 - correlation**2) * x[:, i]
    slopes = generator.normal(size=inputs) * 2 / np.sqrt(inputs)
    signal = 2.5 - 4 * (x[:, 0] ** 2 + x[:, 1] ** 2) + x @ slopes
    if kind == "linear":
        return x, signal + generator.normal(0, 0.5, rows)
    return x, (generator.random(rows) < expit(signal)).astype(float)


def generate_table(rows, numbers, levels=(), classes=0, missing=0.0, ordered=False, seed=1):
    """Skewed columns in mixed units, rounded as measurements are. The target is `y`."""
    generator = np.random.default_rng(seed)
    z = generator.normal(size=(numbers, rows))
    signal = generator.normal(size=(max(classes, 1), numbers)) @ z / np.sqrt(numbers)
    columns = {}
    for i, values in enumerate(z):
        measured = (np.exp(values / 3) * 10.0 ** (1 + i % 3)).round(3)
        columns[f"n{i}"] = np.where(generator.random(rows) < missing, np.nan, measured)
    for i, count in enumerate(levels):
        codes = generator.integers(count, size=rows)
        signal += generator.normal(0, 0.5, (len(signal), count))[:, codes]
        columns[f"c{i}"] = np.char.add("level ", codes.astype(str))
    if classes:
        chosen = (signal + generator.gumbel(size=signal.shape)).argmax(axis=0)
        columns["y"] = np.char.add("class ", chosen.astype(str))
    else:
        columns["y"] = (signal[0] + generator.normal(size=rows)).round(4)
    frame = pl.DataFrame(columns, nan_to_null=True)
    return frame.sort("y") if ordered else frame
