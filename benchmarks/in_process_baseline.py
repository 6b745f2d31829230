"""Each feature implemented in-process with scikit-learn, polars and matplotlib."""

import io

import matplotlib.figure
import polars as pl
from sklearn import metrics
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV, Ridge, RidgeCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler


def fit(frame, kind, search=False):
    x = frame.drop("y")
    text = [name for name, dtype in x.schema.items() if dtype == pl.String]
    imputers = [SimpleImputer()] if any(column.has_nulls() for column in x) else []
    numbers = make_pipeline(*imputers, StandardScaler())
    preprocessor = ColumnTransformer([("levels", OneHotEncoder(), text)], remainder=numbers)
    if kind == "linear":
        model = RidgeCV() if search else Ridge()
    else:
        model = LogisticRegressionCV(scoring="neg_log_loss") if search else LogisticRegression()
    return make_pipeline(preprocessor, model).fit(x, frame["y"].to_numpy())


def predict(pipeline, frame):
    """Predictions, and probabilities or None, preparing the rows once."""
    terms, model = pipeline[0].transform(frame.drop("y")), pipeline[-1]
    if not hasattr(model, "predict_proba"):
        return model.predict(terms), None
    probabilities = model.predict_proba(terms)
    return model.classes_[probabilities.argmax(axis=1)], probabilities


def score(pipeline, csv):
    predictions, probabilities = predict(pipeline, pl.read_csv(csv))
    scores = pl.DataFrame({"prediction": predictions})
    return (
        scores if probabilities is None else scores.hstack(pl.DataFrame(probabilities))
    ).write_csv()


def evaluate(pipeline, csv):
    frame = pl.read_csv(csv)
    truth, (predictions, probabilities) = frame["y"].to_numpy(), predict(pipeline, frame)
    if probabilities is None:
        return metrics.r2_score(truth, predictions), metrics.mean_absolute_error(truth, predictions)
    truth = frame["y"].rank("dense").to_numpy() - 1
    ranked = probabilities[:, 1] if probabilities.shape[1] == 2 else probabilities
    return (
        metrics.log_loss(truth, probabilities),
        metrics.confusion_matrix(truth, probabilities.argmax(axis=1)),
        metrics.roc_auc_score(truth, ranked, multi_class="ovr"),
    )


def draw_plot(frame):
    figure = matplotlib.figure.Figure()
    axes = figure.subplots()
    axes.scatter(frame["n0"][:2_000], frame["n1"][:2_000], label="rows")
    axes.set(xlabel="n0", ylabel="n1", title="λ = 1")
    axes.legend(loc="upper right")
    figure.savefig(io.BytesIO(), format="png", dpi=150)
