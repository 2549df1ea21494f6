"""The rig as URDF, for robot_state_publisher and Gazebo."""

from importlib.resources import files

import numpy as np
import xacro
from scipy.spatial.transform import Rotation

from capsule_nav.magnetics.calibration import load_calibration
from capsule_nav.settings.rig import Rig

XACRO = files("capsule_nav") / "config" / "robot.urdf.xacro"


def robot_description(rig: Rig, **more: object) -> str:
    """`more` are further arguments of the xacro file."""
    known = load_calibration(rig)
    onto_moment = Rotation.align_vectors([known.epm_moment], [(1.0, 0.0, 0.0)])[0]
    arguments = rig.arm.model_dump() | {
        "mount_distance": rig.epm.mount_distance,
        "edge": rig.epm.edge,
        "epm_xyz": known.epm_position,
        "epm_rpy": onto_moment.as_euler("xyz"),
        "radius": rig.capsule.radius,
        "half_length": rig.capsule.half_length,
    }
    mappings = {name: " ".join(map(str, np.ravel(np.array(value)))) for name, value in (arguments | more).items()}
    return str(xacro.process_file(str(XACRO), mappings=mappings).toxml())
