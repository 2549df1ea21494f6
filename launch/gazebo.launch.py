"""A scan in Gazebo, as ROS 2 nodes: `ros2 launch capsule_nav gazebo.launch.py stomach:=FILE gui:=true`."""

from capsule_nav.nodes.launch_description import scan_description
from launch import LaunchDescription


def generate_launch_description() -> LaunchDescription:
    return scan_description("gazebo")
