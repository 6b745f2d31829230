"""The plots that trace a model over a grid of one or two inputs."""

from collections.abc import Iterator, Sequence

import numpy as np

from regfit_core.basis.terms import Floats
from regfit_core.errors import InvalidInput
from regfit_core.families import links
from regfit_core.model.model import Document, Model
from regfit_core.model.scoring import compute_linear_scores
from regfit_core.tables.table import Column, Table

Range = Sequence[float] | None

# By input count. A polynomial diverges outside its training range, so a curve has less margin.
_MARGINS = {1: 0.02, 2: 0.08}
# The limit on classes × grid points that are scored at once.
_MAX_SLICE_SCORES = 1_000_000


def build_curve(model: Model, sample: Document, range_: Range, point_count: int) -> Document:
    """For a logistic model `y` is a probability: a list of them for three or more classes."""
    (x,) = _build_axes(model, range_, point_count)
    means = model.family.compute_means(_score_inputs(model, [x]))
    if not model.classes:
        y, y_label = means[0], format_target_label(model)
    elif len(means) == 1:
        y, y_label = means[0], f"P({model.target} = {model.positive})"
    else:
        y, y_label = means.T, f"P({model.target})"
    return _describe_axes(model, sample) | {
        "y_label": y_label,
        "x": x.tolist(),
        "y": convert_to_nullable_list(y),
    }


def build_boundary(model: Model, sample: Document, range_: Range, point_count: int) -> Document:
    """`regions[row of y][column of x]` is the index in `classes` of the class predicted there."""
    from contourpy import contour_generator

    x, y = _build_axes(model, range_, point_count)
    lines: list[object] = []
    regions = np.empty((len(y), len(x)), np.intp)
    for rows, scores in _score_grid(model, x, y):
        codes = links.predict_class_codes(scores.reshape(len(scores), -1)).reshape(-1, len(x))
        regions[rows] = np.take(model.score_order, codes)
        for margin in _compute_margins(scores, np.unique(codes).tolist()):
            contours = contour_generator(x, y[rows], margin).lines(0.0)
            lines += [np.asarray(line).tolist() for line in contours]
    grid = {"x": x.tolist(), "y": y.tolist(), "lines": lines, "regions": regions.tolist()}
    return _describe_axes(model, sample) | grid


def build_surface(model: Model, sample: Document, range_: Range, point_count: int) -> Document:
    """`z` is the prediction, the log odds or, for three or more classes, the top probability."""
    x, y = _build_axes(model, range_, point_count)
    z = np.empty((len(y), len(x)))
    for rows, scores in _score_grid(model, x, y):
        values = scores if len(model.classes) == 2 else model.family.compute_means(scores)
        z[rows] = values.max(axis=0)
    if not model.classes:
        z_label = format_target_label(model)
    elif len(model.classes) == 2:
        z_label = f"log odds of {model.target} = {model.positive}"
    else:
        z_label = "P(likeliest class)"
    grid = {"x": x.tolist(), "y": y.tolist(), "z": convert_to_nullable_list(z), "z_label": z_label}
    return _describe_axes(model, sample) | grid


def format_target_label(model: Model) -> str:
    """A numeric target, as predicted at an exposure of 1 and an offset of 0."""
    label = f"{model.target} per {model.exposure.name}" if model.exposure else model.target
    return f"{label} at {model.offset.name} = 0" if model.offset else label


def _describe_axes(model: Model, sample: Document) -> Document:
    """The axes' labels and types, and the sampled rows as `[inputs…, target]`."""
    targets = sample.get("target", [])
    if model.classes:
        targets = [model.classes[code] for code in targets]
    rows = zip(sample.get("inputs", []), targets, strict=True)
    description: Document = {"points": [[*inputs, target] for inputs, target in rows]}
    if model.classes and model.offset:
        description["offset"] = model.offset.name
    for axis, column in zip("xy", model.formats[: len(model.inputs)], strict=False):
        description |= {f"{axis}_label": column.name, f"{axis}_type": column.type}
    return description


def _build_axes(model: Model, range_: Range, point_count: int) -> list[Floats]:
    bounds = compute_bounds(model.inputs, range_, _MARGINS[len(model.inputs)])
    return [np.linspace(low, high, point_count) for low, high in bounds]


def compute_bounds(entries: Sequence[Document], range_: Range, margin: float) -> Floats:
    """A low and a high for each numeric input: `range_`, or its training range plus `margin`."""
    inputs = len(entries)
    if range_ is None:
        bounds = np.array([[each["min"], each["max"]] for each in entries], float).reshape(-1, 2)
        width = bounds[:, 1] - bounds[:, 0]
        constant_padding = np.maximum(10, np.abs(bounds[:, 0])) * (margin or _MARGINS[1])
        bounds += np.outer(np.where(width > 0, width * margin, constant_padding), [-1, 1])
    elif len(range_) == 2 * inputs:
        bounds = np.reshape(np.array(range_, float), (inputs, 2))
    else:
        raise InvalidInput(
            "invalid_range",
            f"range needs {2 * inputs} numbers, a low and a high for each numeric input; "
            f"it has {len(range_)}.",
        )
    if not (np.abs(bounds).max(initial=0) < 8e307 and (bounds[:, 0] < bounds[:, 1]).all()):
        raise InvalidInput("invalid_range", "In range, each low must be finite and below its high.")
    return bounds


def _score_grid(model: Model, x: Floats, y: Floats) -> Iterator[tuple[slice, Floats]]:
    """Yields slices of `y` with their scores. They overlap by a row, so that contours connect."""
    step = max(1, _MAX_SLICE_SCORES // (len(model.coefficients) * len(x)))
    for start in range(0, len(y) - 1, step):
        part = y[rows := slice(start, start + step + 1)]
        scores = _score_inputs(model, [np.tile(x, len(part)), np.repeat(part, len(x))])
        yield rows, scores.reshape(-1, len(part), len(x))


def _compute_margins(scores: Floats, codes: list[int]) -> Iterator[Floats]:
    """Yields the score of each class in `codes` minus the highest other score."""
    if len(scores) == 1:
        yield scores[0]
        return
    second, best = np.partition(scores, -2, axis=0)[-2:]
    for code in codes:
        yield scores[code] - np.where(scores[code] == best, second, best)


def _score_inputs(model: Model, inputs: list[Floats]) -> Floats:
    """At an exposure of 1 and an offset of 0."""
    row_count = len(inputs[0])
    neutral = ((model.exposure, 1.0), (model.offset, 0.0))
    values = inputs + [np.full(row_count, value) for column, value in neutral if column]
    columns = tuple(map(Column, model.formats, values, strict=True))
    return compute_linear_scores(model, Table(columns, row_count))[0]


def convert_to_nullable_list(values: Floats) -> list[object]:
    undefined = ~np.isfinite(values)
    items: list[object] = (
        np.where(undefined, np.array(None), values) if undefined.any() else values
    ).tolist()
    return items
