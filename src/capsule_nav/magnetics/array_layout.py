"""Where the rig's settings put the magnetometers."""

import numpy as np
from scipy.spatial.transform import Rotation

from capsule_nav.settings.rig import Rig
from capsule_nav.vectors import Array


def sensor_points(rig: Rig) -> Array:
    """(sensors, 3) in the array's frame. A grid is centred and counted row by row; each row runs along +x."""
    array = rig.array
    if array.sensors is not None:
        return np.array(array.sensors)
    row, column = np.divmod(np.arange(array.count), array.columns)
    return array.pitch * np.column_stack([column - (array.columns - 1) / 2, row - (array.rows - 1) / 2, 0.0 * row])


def array_pose(rig: Rig) -> tuple[Array, Array]:
    """The rotation from the array's frame to the base's, and the array's origin in the base frame."""
    array = rig.array
    under_stomach = np.subtract(rig.bench.stomach_position, (0.0, 0.0, array.depth))
    origin = under_stomach if array.position is None else np.array(array.position)
    return Rotation.from_rotvec(array.rotation).as_matrix(), origin
