"""The network that guesses the capsule's pose from one frame, as a start for the fit."""

import json
from pathlib import Path

import numpy as np

from capsule_nav.errors import InputError
from capsule_nav.localization.capsule_fit import Problem
from capsule_nav.magnetics.calibration import Calibration
from capsule_nav.onnx_files import open_network
from capsule_nav.vectors import Array, normalized

SHIPPED_NETWORK = Path(__file__).parents[1] / "models" / "pose.onnx"
FORMAT_VERSION = "1"
FIELD_SCALE = 5e-6


def field_image(problem: Problem) -> Array:
    """(3, sensors): the capsule's field, compressed because it spans three decades. Masked channels are zero."""
    field = np.where(problem.weights > 0.0, problem.signal, 0.0)
    return np.arcsinh(field.reshape(-1, 3).T / FIELD_SCALE).astype(np.float32)


def network_metadata(sensors: Array) -> dict[str, str]:
    return {"format_version": FORMAT_VERSION, "sensors": json.dumps(sensors.round(6).tolist())}


class PoseNetwork:
    """Its output is a position and a heading in the array's frame."""

    def __init__(self, path: Path, calibration: Calibration) -> None:
        self._session = open_network(path)
        metadata = self._session.get_modelmeta().custom_metadata_map
        if metadata.get("format_version") != FORMAT_VERSION or "sensors" not in metadata:
            raise InputError(f"{path}: not a pose network of format {FORMAT_VERSION}; see `capsule-nav train pose`")
        trained_for, sensors = np.array(json.loads(metadata["sensors"])), calibration.sensors
        self.suits_layout = trained_for.shape == sensors.shape and np.allclose(trained_for, sensors, atol=1e-5)
        self._shape = (1, *self._session.get_inputs()[0].shape[1:])
        self._rotation, self._origin = calibration.rotation, calibration.array_position

    def guess(self, problem: Problem) -> Array:
        """Position and heading in the base frame."""
        (pose,) = self._session.run(None, {"field": field_image(problem).reshape(self._shape)})[0]
        return np.concatenate([self._origin + self._rotation @ pose[:3], normalized(self._rotation @ pose[3:])])
