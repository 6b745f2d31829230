"""Fits and scores in this process, through the same functions that the worker and service call."""

import numpy as np

from regfit_core.limits import Limits
from regfit_core.model.scoring import score_table
from regfit_core.parsing.inline_data import read_inline_training_table
from regfit_core.preparation.scoring_input import read_scoring_json
from regfit_core.preparation.training_data import prepare_training_data
from regfit_core.specs.fit import FitSpec
from regfit_worker.fitting.fit import fit_models
from regfit_worker.selection.splitters import ShuffledSplitter


def convert_to_json(values):
    if isinstance(values, dict):
        return {name: convert_to_json(column) for name, column in values.items()}
    return values.tolist() if isinstance(values, np.ndarray) else values


def prepare_fit(kind, x, y, weights=None, **options):
    table, target, weights = read_inline_training_table(
        convert_to_json(x), convert_to_json(y), convert_to_json(weights), Limits()
    )
    spec = FitSpec(kind, target, weights=weights, **options)
    return spec, prepare_training_data(spec, table, Limits())


def run_fit(kind, x, y, report=lambda *_: None, **options):
    return fit_models(*prepare_fit(kind, x, y, **options), Limits(), report)


def fit_model(kind, x, y, **options):
    result = run_fit(kind, x, y, **options)
    return result.candidates[result.best].model


def fit_document(kind, x, y, **options):
    return fit_model(kind, x, y, **options).document


def score_rows(model, x, **options):
    return score_table(model, read_scoring_json(convert_to_json(x), model.formats), **options)


def list_held_out_rows(target, class_count, seed=0, groups=None):
    parts, folds = ShuffledSplitter(None, seed, class_count, groups).split(target)
    return [parts[fold.held_out] for fold in folds]


def get_warning_codes(document):
    return [warning["code"] for warning in document["warnings"]]
