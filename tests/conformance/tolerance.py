"""Compares actual and expected outputs within tolerances."""

import numpy as np

from .cases import Array


def compute_relative_error(actual: Array, expected: Array) -> float:
    return float(np.linalg.norm(actual - expected) / max(float(np.linalg.norm(expected)), 1e-30))


def describe_mismatch(
    actual: Array, expected: Array, tags: set[str], check_bit_width: bool = True, spread: float = 0
) -> str | None:
    """Describes the mismatch, or returns None. `check_bit_width` is off for NNEF, whose types have no width."""
    kinds = [array.dtype.kind.replace("u", "i") for array in (actual, expected)]
    if actual.shape != expected.shape or kinds[0] != kinds[1] or (check_bit_width and actual.dtype != expected.dtype):
        return f"{actual.dtype}{list(actual.shape)} instead of {expected.dtype}{list(expected.shape)}"
    if np.array_equal(actual, expected, equal_nan=kinds[1] == "f"):
        return None
    actual_f64, expected_f64 = actual.astype(np.float64), expected.astype(np.float64)
    with np.errstate(invalid="ignore"):
        absolute_error = np.abs(actual_f64 - expected_f64)
        if "quantized" in tags and (
            compute_relative_error(actual_f64, expected_f64) <= max(0.05, 2.5 * spread)
            or (kinds[1] == "i" and absolute_error.max() <= 2)
        ):
            return None
        if kinds[1] == "f":
            is_low_precision = expected.dtype == np.float16 or "fp16" in tags
            max_magnitude = np.abs(expected_f64[np.isfinite(expected_f64)]).max(initial=0)
            close = np.isclose(
                actual_f64,
                expected_f64,
                1e-2 if is_low_precision else 1e-3,
                (1e-3 if is_low_precision else 1e-4) * max_magnitude,
                equal_nan=True,
            )
            if close.all() or (is_low_precision and compute_relative_error(actual_f64, expected_f64) <= 0.01):
                return None
    worst_index = np.unravel_index(np.argmax(np.nan_to_num(absolute_error, nan=np.inf)), absolute_error.shape)
    position = [int(index) for index in worst_index]
    return f"at {position} the value is {actual[worst_index]} instead of {expected[worst_index]}"


def compute_iou(box: Array, boxes: Array) -> Array:
    """Intersection over union, of one box with each of the others."""
    intersection = np.clip(np.minimum(box[2:], boxes[:, 2:]) - np.maximum(box[:2], boxes[:, :2]), 0, None).prod(1)
    union = (box[2:] - box[:2]).prod() + (boxes[:, 2:] - boxes[:, :2]).prod(1) - intersection
    return np.asarray(intersection / np.maximum(union, 1e-30))


def find_unmatched_detection(actual: list[Array], expected: list[Array]) -> str | None:
    """Boxes, classes and scores as sets: each confident box of one side must overlap one of its class on the other."""
    for detections, candidates in ((expected, actual), (actual, expected)):
        for box, label, score in zip(detections[0][0], detections[1][0], detections[2][0], strict=True):
            if score > 0.5 and not (compute_iou(box, candidates[0][0][candidates[1][0] == label]) > 0.7).any():
                return f"the box {box} of class {label} has no match in the other result"
    return None


def find_unmatched_ssd_row(actual: Array, expected: Array, tags: set[str]) -> str | None:
    """Compares SSD rows (image, class, score, box) as sets: each confident row needs a match in the other array.

    Rows near the lowest score may be missing from one array. In a quantized model, rounding decides which of two
    adjacent boxes suppresses the other, so a box only has to overlap its match.
    """
    if actual.dtype != expected.dtype or actual.shape[:2] + actual.shape[3:] != expected.shape[:2] + expected.shape[3:]:
        return f"{actual.dtype}{list(actual.shape)} instead of {expected.dtype}{list(expected.shape)}"
    actual_rows, expected_rows = (rows[rows[:, 2] > 0] for rows in (actual.reshape(-1, 7), expected.reshape(-1, 7)))
    is_low_precision = "quantized" in tags
    threshold = expected_rows[:, 2].min() * (2.5 if is_low_precision else 1.01) if len(expected_rows) > 1 else 0
    for detections, candidates in ((expected_rows, actual_rows), (actual_rows, expected_rows)):
        for row in detections[detections[:, 2] > threshold]:
            matches = candidates[(candidates[:, :2] == row[:2]).all(1)]
            matches = matches[np.abs(matches[:, 2] / row[2] - 1) <= (0.25 if is_low_precision else 1e-3)]
            if not (
                compute_iou(row[3:], matches[:, 3:]) > 0.7 if is_low_precision else np.abs(matches - row).max(1) <= 1e-3
            ).any():
                return f"the row {row} has no match in the other result"
    return None
