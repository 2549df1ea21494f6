"""A scan on the bench: `ros2 launch capsule_nav hardware.launch.py stomach:=FILE rig:=FILE`.

Nothing moves before `capsule-nav arm`. With `backend:=emulated` the same drivers run against the emulators.
"""

from capsule_nav.nodes.launch_description import scan_description
from launch import LaunchDescription


def generate_launch_description() -> LaunchDescription:
    return scan_description("hardware")
