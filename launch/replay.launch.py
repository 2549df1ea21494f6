"""Plays a bag into the localisation and perception nodes: `ros2 launch capsule_nav replay.launch.py bag:=BAG`.

It runs `capsule-nav replay --ros`, whose graph stays on this host and has no node that could command an arm.
"""

from capsule_nav.nodes.launch_description import command_description
from capsule_nav.nodes.launching import REPLAY_ARGUMENTS, replay_arguments
from launch import LaunchDescription


def generate_launch_description() -> LaunchDescription:
    return command_description(REPLAY_ARGUMENTS, replay_arguments)
