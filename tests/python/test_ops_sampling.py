"""Resize, GridSample, the pools over regions, and NonMaxSuppression."""

from random import Random

import numpy as np
import pytest
from one_node import gives, is_refused, matches_onnx, schema_types
from peer import matches_peer
from support import random

TRANSFORMATIONS = [
    "half_pixel",
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "align_corners",
    "asymmetric",
    "tf_crop_and_resize",
]
ROUNDINGS = ["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("transformation", TRANSFORMATIONS)
@pytest.mark.parametrize("mode", ["linear", "cubic"])
def test_resize_interpolates_any_axes(mode, transformation, seed):
    rng = Random(f"{mode}{transformation}{seed}")
    axes = rng.sample(range(4), rng.randint(1, 3))
    attributes = {"antialias": rng.randint(0, 1), "exclude_outside": rng.randint(0, 1)}
    roi = np.float32([rng.uniform(-0.2, 0.3) for _ in axes] + [rng.uniform(0.7, 1.2) for _ in axes])
    if seed % 2:
        sizes = (np.float32([rng.choice([0.4, 0.75, 1.3, 2]) for _ in axes]),)
    else:
        sizes = (None, np.int64([rng.randint(2, 9) for _ in axes]))
        attributes["keep_aspect_ratio_policy"] = ["stretch", "not_larger", "not_smaller"][seed // 2]
    attributes |= {"coordinate_transformation_mode": transformation, "extrapolation_value": 3.0}
    matches_onnx("Resize", random(4, 8, 6, 4), roi, *sizes, mode=mode, axes=axes, **attributes)


@pytest.mark.parametrize("rounding", ROUNDINGS)
@pytest.mark.parametrize("transformation", TRANSFORMATIONS)
def test_resize_nearest(transformation, rounding):
    attributes = {"coordinate_transformation_mode": transformation, "nearest_mode": rounding}
    x, roi = random(1, 2, 10, 10), np.float32([0, 0, 0.13, -0.21, 1, 1, 0.87, 0.93])
    matches_peer("Resize", x, roi, np.float32([1, 1, 0.7, 0.65]), **attributes)
    matches_peer("Resize", x, roi, np.float32([1, 1, 2, 3]), **attributes)
    matches_peer("Resize", x, roi, None, np.int64([1, 2, 4, 25]), **attributes)


def test_a_float32_scale_means_the_decimal_that_it_was_rounded_from():
    attributes = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    x = np.arange(10, dtype=np.float32)
    gives(x[[0, 1, 3, 5, 6, 8]], "Resize", x, None, np.float32([0.6]), **attributes)
    gives(x[[0, 1, 2, 4, 5, 7, 8]], "Resize", x, None, np.float32([0.7]), **attributes)


def values_of(dtype):
    if dtype.kind == "O":
        return np.array([[["a", "bc", ""]]], object)
    return np.array([[[2**53 + 1 if dtype.itemsize == 8 else 100, 0, 3]]]).astype(dtype)


@pytest.mark.parametrize("dtype", schema_types("Resize"))
def test_nearest_copies_every_type(dtype):
    x = values_of(dtype)
    gives(x.repeat(2, 2), "Resize", x, None, np.float32([1, 1, 2]))
    gives(x[..., [2, 0]], "GridSample", x, np.float32([[[0.9], [-0.9]]]), mode="nearest")


def test_resize_rounds_and_clamps_integers():
    x = np.uint8([[0, 255, 255, 0, 30]])
    matches_onnx("Resize", x, None, np.float32([1, 3]), mode="cubic")


def test_complex_parts_are_interpolated_separately():
    x, expected = np.complex64([[[1, 4j]]]), np.complex64([[[1, 0.5 + 2j, 4j]]])
    corners = {"coordinate_transformation_mode": "align_corners"}
    gives(expected, "Resize", x, None, None, np.int64([1, 1, 3]), mode="linear", **corners)
    gives(expected, "GridSample", x, np.float32([[[-1], [0], [1]]]), align_corners=1)


def test_resize_takes_empty_inputs_as_absent():
    x, empty = random(2, 3), np.float32([])
    gives(x.repeat(2, 1), "Resize", x, empty, empty, np.int64([2, 6]))
    gives(x.repeat(2, 1), "Resize", x, empty, np.float32([1, 2]), np.int64([]))


def test_resize_to_nothing():
    gives(np.zeros((2, 0), np.float32), "Resize", random(2, 3), None, np.float32([1, 0.1]))


@pytest.mark.parametrize("align_corners", [0, 1])
@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
def test_grid_sample(mode, padding, align_corners):
    attributes = {"mode": mode, "padding_mode": padding, "align_corners": align_corners}
    matches_peer("GridSample", random(2, 3, 4, 5), 2 * random(2, 6, 3, 2), **attributes)
    if mode != "cubic":
        matches_peer("GridSample", random(2, 2, 3, 4, 2), random(2, 3, 2, 3, 3), **attributes)


def test_grid_points_that_are_not_finite_are_outside():
    grid = np.float32([[[np.nan], [np.inf], [-1e30]]])
    gives(np.zeros((1, 1, 3), np.float32), "GridSample", random(1, 1, 4), grid)


@pytest.mark.parametrize("align_corners", [0, 1])
def test_affine_grid(align_corners):
    matches_peer("AffineGrid", random(2, 2, 3), np.int64([2, 1, 3, 4]), align_corners=align_corners)
    matches_onnx(
        "AffineGrid", random(1, 3, 4), np.int64([1, 1, 2, 3, 2]), align_corners=align_corners
    )


REGIONS = np.float32([[1, 2, 13, 9], [-7, -5, 30, 25], [4, 4, 4.2, 4.1], [40, 40, 50, 50]])


@pytest.mark.parametrize("samples", [0, 2])
@pytest.mark.parametrize("transformation", ["half_pixel", "output_half_pixel"])
@pytest.mark.parametrize("mode", ["avg", "max"])
def test_roi_align(mode, transformation, samples):
    attributes = {"mode": mode, "coordinate_transformation_mode": transformation}
    attributes |= {"output_height": 2, "output_width": 3, "sampling_ratio": samples}
    x = random(2, 3, 7, 8)
    matches_peer(
        "RoiAlign", x, REGIONS, np.int64([1, 0, 1, 0]), spatial_scale=0.5, opset=16, **attributes
    )


def test_max_roi_pool():
    regions = np.hstack([np.float32([[1], [0], [1], [0]]), REGIONS])
    matches_peer(
        "MaxRoiPool", random(2, 3, 7, 8), regions, pooled_shape=[2, 3], spatial_scale=0.5, opset=16
    )


@pytest.mark.parametrize("sides", [(2**44, 0), (0, 2**44)])
def test_max_roi_pool_of_a_long_image_with_no_pixels(sides):
    image, region = np.empty((1, 1, *sides), np.float32), np.float32([[0, 0, 0, 1e15, 1e15]])
    zeros = np.zeros((1, 1, 2, 3), np.float32)
    gives(zeros, "MaxRoiPool", image, region, pooled_shape=[2, 3])


@pytest.mark.parametrize("centered", [0, 1])
@pytest.mark.parametrize("limits", [(), (5,), (2**63 - 1, 0.2), (4, 0.1, 0.5), (3, 0.5, 9.0)])
def test_non_max_suppression(limits, centered):
    boxes, scores = np.abs(random(2, 40, 4)), random(2, 3, 40).round(1)
    limits = [np.array([v], np.int64 if isinstance(v, int) else np.float32) for v in limits]
    matches_peer("NonMaxSuppression", boxes, scores, *limits, center_point_box=centered)


X, TWICE, BOXES = random(1, 1, 3, 3), np.float32([1, 1, 2, 2]), random(1, 3, 4)


@pytest.mark.parametrize(
    ("message", "op", "inputs", "attributes"),
    [
        ("found neither", "Resize", (X,), {}),
        ("found both", "Resize", (X, None, TWICE, np.int64([1, 1, 2, 2])), {}),
        ("scales has 2 elements", "Resize", (X, None, TWICE[2:]), {}),
        ("a scale is -1", "Resize", (X, None, -TWICE), {}),
        ("a scale is -?nan", "Resize", (X, None, TWICE * np.nan), {}),
        ("elements", "Resize", (X, None, TWICE * 1e30), {}),
        ("a size is -2", "Resize", (X, None, None, np.int64([1, 1, -2, 2])), {}),
        ("axis 3 twice", "Resize", (X, None, TWICE[2:]), {"axes": [3, -1]}),
        ("'mode' is 'area'", "Resize", (X, None, TWICE), {"mode": "area"}),
        ("is empty", "Resize", (random(0), None, None, np.int64([2])), {}),
        ("last dimension of grid", "GridSample", (X, random(1, 2, 2, 3)), {}),
        ("theta has size 3", "AffineGrid", (random(1, 3, 3), np.int64([1, 1, 2, 2])), {}),
        ("in image 1", "RoiAlign", (X, REGIONS[:1], np.int64([1])), {}),
        ("too many to sample", "RoiAlign", (X, REGIONS[:1] * 1e20, np.int64([0])), {}),
        (
            "in image -1",
            "MaxRoiPool",
            (X, np.float32([[-1, 0, 0, 1, 1]])),
            {"pooled_shape": [1, 1]},
        ),
        ("scores has size 4", "NonMaxSuppression", (BOXES, BOXES), {}),
        ("iou_threshold is 2", "NonMaxSuppression", (BOXES, X[0], np.int64([1]), TWICE[3:]), {}),
    ],
)
def test_refusals(message, op, inputs, attributes):
    is_refused(message, op, *inputs, **attributes)
