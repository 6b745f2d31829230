"""The sample tables, each with its default fit settings."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Sample:
    """`degree` and `lambda_` are the fit form's initial values."""

    title: str
    description: str
    degree: str
    lambda_: str


_FROM_OVERFIT_TO_UNDERFIT = "0, 0.01, 0.1, 1, 10, 100"

SAMPLES = {
    "linear": Sample(
        "Seven points",
        "A fifth-degree curve can chase every one. See λ calm it down.",
        "5",
        _FROM_OVERFIT_TO_UNDERFIT,
    ),
    "logistic": Sample(
        "Two classes",
        "An oval inside a ring. Slide its boundary from overfit to underfit.",
        "6",
        _FROM_OVERFIT_TO_UNDERFIT,
    ),
    "houses": Sample(
        "House prices", "Numbers, a category and a few gaps. Predict the price.", "auto", "auto"
    ),
    "churn": Sample(
        "Subscribers", "Yes-or-no labels. Predict who leaves, and see why.", "1", "auto"
    ),
}
