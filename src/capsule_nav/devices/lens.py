"""From the real camera's frames to those of the rig's ideal one, by a ROS or OpenCV calibration file."""

import math
from pathlib import Path
from typing import Literal, Self

import cv2
import numpy as np
import yaml
from pydantic import BaseModel, Field, FiniteFloat, model_validator

from capsule_nav.errors import InputError
from capsule_nav.optics import Pinhole, in_cone, pixel_rays
from capsule_nav.settings.files import read_yaml, validated
from capsule_nav.vectors import Array, normalized

COEFFICIENTS = {"plumb_bob": 5, "rational_polynomial": 8, "equidistant": 4}
MAX_OVERSAMPLING = 4


class _Matrix(BaseModel):
    data: list[FiniteFloat]


class _File(BaseModel):
    """The rectification and projection matrices describe another ideal camera than ours, and are not read."""

    image_width: int = Field(ge=16, le=16384)
    image_height: int = Field(ge=16, le=16384)
    camera_matrix: _Matrix
    distortion_model: Literal["plumb_bob", "rational_polynomial", "equidistant"] = "plumb_bob"
    distortion_coefficients: _Matrix

    @model_validator(mode="after")
    def _check_sizes(self) -> Self:
        matrix, wanted = self.camera_matrix.data, COEFFICIENTS[self.distortion_model]
        if len(matrix) != 9 or min(matrix[0], matrix[4]) <= 0 or matrix[6:] != [0, 0, 1]:
            raise ValueError("camera_matrix must be [fx, 0, cx, 0, fy, cy, 0, 0, 1] with positive focal lengths")
        if (found := len(self.distortion_coefficients.data)) != wanted:
            models = ", ".join(f"{name} ({count})" for name, count in COEFFICIENTS.items())
            raise ValueError(
                f"{self.distortion_model} has {wanted} distortion_coefficients, not {found}; "
                f"name the distortion_model that was fitted: {models}"
            )
        return self


class Lens:
    def __init__(self, path: Path, model: Pinhole) -> None:
        file = validated(_File, read_yaml(path), path)
        self.size, self._model = (file.image_width, file.image_height), model
        matrix = np.reshape(file.camera_matrix.data, (3, 3))
        # Picking single pixels out of a much sharper frame would alias, so several are picked and averaged.
        factor = min(max(round(matrix[0, 0] / model.focal), 1), MAX_OVERSAMPLING)
        fine = Pinhole(factor * model.width, factor * model.height, model.field_of_view)
        make_maps = (cv2.fisheye if file.distortion_model == "equidistant" else cv2).initUndistortRectifyMap
        coefficients = np.array(file.distortion_coefficients.data)
        columns, rows = make_maps(matrix, coefficients, np.eye(3), fine.matrix, (fine.width, fine.height), cv2.CV_32FC1)
        if (unseen := in_cone(fine) & ~_seen(columns, rows, self.size)).any():
            widest = 2 * math.acos(normalized(pixel_rays(fine)[unseen])[:, 2].max())
            raise InputError(
                f"{path}: this camera sees a cone of {math.degrees(widest):.1f}° ({widest:.3f} rad), but "
                f"camera.field_of_view is {math.degrees(model.field_of_view):.1f}°; lower that, or calibrate again"
            )
        self._maps = columns, rows
        self._mask = in_cone(model).astype(np.uint8)

    def undistort(self, image: Array) -> Array:
        """Black outside the cone of view."""
        fine = cv2.remap(image, *self._maps, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        ideal = cv2.resize(fine, (self._model.width, self._model.height), interpolation=cv2.INTER_AREA)
        return cv2.bitwise_and(ideal, ideal, mask=self._mask)


def _seen(columns: Array, rows: Array, size: tuple[int, int]) -> Array:
    """Beyond the range that it was fitted on, a polynomial folds back into the frame, and that does not count."""
    inside = (np.abs(columns - (size[0] - 1) / 2) <= size[0] / 2) & (np.abs(rows - (size[1] - 1) / 2) <= size[1] / 2)
    (columns_down, columns_across), (rows_down, rows_across) = np.gradient(columns), np.gradient(rows)
    return inside & (columns_across * rows_down > columns_down * rows_across)


def write_ideal_calibration(model: Pinhole, path: Path) -> None:
    values = {
        "image_width": model.width,
        "image_height": model.height,
        "camera_matrix": {"rows": 3, "cols": 3, "data": model.matrix.ravel().tolist()},
        "distortion_model": "plumb_bob",
        "distortion_coefficients": {"rows": 1, "cols": 5, "data": [0.0] * 5},
    }
    path.write_text(yaml.safe_dump(values))
