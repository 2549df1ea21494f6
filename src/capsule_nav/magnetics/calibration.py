"""What is known of the array and the magnets: the rig's nominal values, or a file from `capsule-nav calibrate`."""

from dataclasses import dataclass, fields
from pathlib import Path
from typing import Literal

import numpy as np
import yaml
from pydantic import Field
from scipy.spatial.transform import Rotation

from capsule_nav.errors import InputError
from capsule_nav.magnetics.array_layout import array_pose, sensor_points
from capsule_nav.settings.files import Section, read_yaml, validated
from capsule_nav.settings.rig import Point, Rig
from capsule_nav.vectors import Array


@dataclass(frozen=True)
class Calibration:
    """A sensor reads `offsets + responses · field`, with the field in the array's frame."""

    array_position: Array  # in the base frame
    array_rotation: Array  # rotation vector, array to base
    clock_offset: float  # how far the array's clock is ahead of the arm's
    epm_position: Array  # in the flange's frame
    epm_moment: Array  # in the flange's frame
    capsule_moment: float
    sensors: Array  # (sensors, 3) in the array's frame
    offsets: Array  # (sensors, 3) including the Earth's field
    responses: Array  # (sensors, 3, 3) each row is an axis's direction times its gain

    @property
    def gains(self) -> Array:
        return np.linalg.norm(self.responses, axis=2)

    @property
    def epm_parameters(self) -> Array:
        """In the order of `epm_field`."""
        return np.array([*self.epm_position, *self.epm_moment, self.clock_offset])

    @property
    def rotation(self) -> Array:
        return Rotation.from_rotvec(self.array_rotation).as_matrix()

    @property
    def sensor_positions(self) -> Array:
        """(sensors, 3) in the base frame."""
        return self.array_position + self.sensors @ self.rotation.T

    @property
    def channel_axes(self) -> Array:
        """(3 · sensors, 3): the base-frame vector whose product with the field each channel reads."""
        return self.responses.reshape(-1, 3) @ self.rotation.T


_Triple = tuple[float, float, float]


class _File(Section):
    format_version: Literal[1]
    array_position: Point
    array_rotation: _Triple
    clock_offset: float = Field(ge=-0.1, le=0.1)
    epm_position: Point
    epm_moment: _Triple
    capsule_moment: float = Field(gt=0)
    sensors: tuple[Point, ...]
    offsets: tuple[_Triple, ...]
    responses: tuple[tuple[_Triple, _Triple, _Triple], ...]


def nominal_calibration(rig: Rig) -> Calibration:
    rotation, origin = array_pose(rig)
    return Calibration(
        array_position=origin,
        array_rotation=np.array(rig.array.rotation),
        clock_offset=0.0,
        epm_position=np.array([0.0, 0.0, rig.epm.mount_distance]),
        epm_moment=np.array([rig.epm.moment, 0.0, 0.0]),
        capsule_moment=rig.capsule.moment,
        sensors=sensor_points(rig),
        offsets=np.tile(rig.array.earth_field @ rotation, (rig.array.count, 1)),
        responses=np.tile(np.eye(3), (rig.array.count, 1, 1)),
    )


def load_calibration(rig: Rig) -> Calibration:
    """The file that `array.calibration` names, or the nominal values when it names none."""
    path = rig.array.calibration
    if path is None:
        return nominal_calibration(rig)
    values = validated(_File, read_yaml(path), path).model_dump(exclude={"format_version"})
    for name in ("sensors", "offsets", "responses"):
        if len(values[name]) != rig.array.count:
            raise InputError(f"{path}: {name}: {len(values[name])} rows, but the rig has {rig.array.count} sensors")
    if not np.allclose(values["sensors"], sensor_points(rig), atol=1e-6):
        raise InputError(f"{path}: made for another sensor layout than the rig's; calibrate again")
    for name, value in values.items():
        values[name] = np.array(value) if isinstance(value, tuple) else value
    if not 0.5 < np.linalg.norm(values["epm_moment"]) / rig.epm.moment < 2.0:
        raise InputError(f"{path}: made for another EPM than the rig's; calibrate again")
    return Calibration(**values)


def save_calibration(calibration: Calibration, path: Path) -> None:
    values = {field.name: np.asarray(getattr(calibration, field.name)).tolist() for field in fields(calibration)}
    path.write_text(yaml.safe_dump({"format_version": 1, **values}, sort_keys=False, default_flow_style=None))
