"""A scan in the twin, as ROS 2 nodes in real time: `ros2 launch capsule_nav sim.launch.py stomach:=FILE`."""

from capsule_nav.nodes.launch_description import scan_description
from launch import LaunchDescription


def generate_launch_description() -> LaunchDescription:
    return scan_description("twin")
