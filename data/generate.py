"""Write the sample tables. All are synthetic, and the same on every run.

python data/generate.py [OUTPUT_DIRECTORY]
"""

import csv
import sys
from pathlib import Path

import numpy as np

Columns = dict[str, np.ndarray]


def generate_linear(generator: np.random.Generator) -> Columns:
    """Seven noisy points on a parabola, which a fifth-degree polynomial overfits."""
    x = np.linspace(-1, 0.85, 7) + generator.uniform(-0.05, 0.05, 7)
    y = 0.3 - 0.5 * x + 1.3 * x**2 + generator.normal(0, 0.2, 7)
    return {"x": x.round(4), "y": y.round(4)}


def generate_logistic(generator: np.random.Generator) -> Columns:
    """A tilted oval in a ring, overlapping so that no sixth-degree curve separates them."""
    rows = 117
    angle = generator.uniform(0, 2 * np.pi, rows)
    radius = 1.05 * np.sqrt(generator.uniform(0.03, 1, rows))
    y = radius + generator.normal(0, 0.15, rows) < 0.75
    along, across = 1.1 * radius * np.cos(angle), 0.85 * radius * np.sin(angle)
    u = 0.1 + 0.8 * along + 0.6 * across
    v = 0.2 - 0.6 * along + 0.8 * across
    return {"u": u.round(4), "v": v.round(4), "y": y.astype(int)}


def generate_houses(generator: np.random.Generator) -> Columns:
    """Sale prices, with an id column, a category and a few missing ages."""
    rows = 400
    area = generator.lognormal(4.65, 0.33, rows).round()
    bedrooms = np.clip(area / 36 + generator.normal(0, 0.7, rows), 1, 6).round()
    age = generator.integers(0, 90, rows)
    district = generator.choice(4, rows, p=[0.2, 0.15, 0.25, 0.4])
    price = (
        95_000
        + 2_100 * area
        + 3.5 * area**2
        + 6_000 * bedrooms
        - 2_300 * age
        + 19 * age**2
        + np.array([70_000, 105_000, 25_000, 0])[district]
        + generator.normal(0, 22_000, rows)
    )
    return {
        "id": np.arange(1001, 1001 + rows),
        "area": area.astype(int),
        "bedrooms": bedrooms.astype(int),
        "age": np.where(generator.random(rows) < 0.02, "", age.astype(str)),
        "district": np.array(["centre", "harbour", "hills", "suburbs"])[district],
        "price": price.round(-2).astype(int),
    }


def generate_churn(generator: np.random.Generator) -> Columns:
    """Subscribers who left or stayed, with an id column, a category and text labels."""
    rows = 600
    months = generator.integers(1, 61, rows)
    plan = generator.choice(3, rows, p=[0.5, 0.3, 0.2])
    fee = np.array([22, 40, 63])[plan] + generator.normal(0, 6, rows)
    calls = generator.poisson(1.4, rows)
    log_odds = -1.5 - 0.075 * months + 0.05 * fee + 0.65 * calls + np.array([0, -1.5, -2.2])[plan]
    return {
        "id": np.arange(5001, 5001 + rows),
        "months": months,
        "monthly_fee": fee.round(2),
        "support_calls": calls,
        "plan": np.array(["basic", "family", "premium"])[plan],
        "churned": np.where(generator.logistic(size=rows) < log_odds, "yes", "no"),
    }


# The first two were picked for how plainly they show overfit, good fit and underfit.
SEEDS = {generate_linear: 102, generate_logistic: 2, generate_houses: 0, generate_churn: 0}


def write_samples(output_directory: Path) -> None:
    for generate, seed in SEEDS.items():
        columns = generate(np.random.default_rng(seed))
        name = generate.__name__.removeprefix("generate_")
        with (output_directory / f"{name}.csv").open("w", newline="") as file:
            writer = csv.writer(file, lineterminator="\n")
            writer.writerow(columns)
            writer.writerows(zip(*(column.tolist() for column in columns.values()), strict=True))


if __name__ == "__main__":
    write_samples(Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parent)
