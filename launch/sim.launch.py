"""A scan in the twin, as ROS 2 nodes in real time: `ros2 launch capsule_nav sim.launch.py stomach:=FILE`.

It runs `capsule-nav scan --ros`, which checks the input before it starts a node, and supervises the nodes.
"""

from ament_index_python import get_package_prefix
from launch.actions import DeclareLaunchArgument, ExecuteProcess, OpaqueFunction
from launch.events.process import ProcessExited

from capsule_nav.nodes.launching import ARGUMENTS, check_spelling, scan_arguments
from launch import LaunchContext, LaunchDescription

# ros2 launch orphans its processes on SIGTERM and SIGKILL, so the kernel tells the scan.
END_WITH_LAUNCH = ["setpriv", "--pdeathsig", "TERM"]


def generate_launch_description() -> LaunchDescription:
    arguments = [DeclareLaunchArgument(name, default_value="", description=text) for name, text in ARGUMENTS.items()]
    return LaunchDescription([*arguments, OpaqueFunction(function=_scan)])


def _scan(context: LaunchContext) -> list[ExecuteProcess]:
    check_spelling(word.partition(":=")[0] for word in context.argv)
    program = f"{get_package_prefix('capsule_nav')}/lib/capsule_nav/capsule-nav"
    scan = ExecuteProcess(
        cmd=[*END_WITH_LAUNCH, program, *scan_arguments(context.launch_configurations)],
        name="scan",
        output="screen",
        additional_env={"PYTHONUNBUFFERED": "1"},
        sigterm_timeout="300",  # time to write the report after Ctrl-C
        on_exit=_pass_failure_on,
    )
    return [scan]


def _pass_failure_on(event: ProcessExited, context: LaunchContext) -> None:
    """An exception is the only way to make ros2 launch exit with a status other than 0."""
    if event.returncode and not context.is_shutdown:
        raise RuntimeError(f"the scan ended with status {event.returncode}")
