"""What the launch files share. Each runs `capsule-nav`, which checks the input, and starts and watches the nodes."""

from collections.abc import Callable, Mapping
from functools import partial

from ament_index_python import get_package_prefix
from launch.actions import DeclareLaunchArgument, ExecuteProcess, OpaqueFunction
from launch.events.process import ProcessExited
from launch.launch_context import LaunchContext
from launch.launch_description import LaunchDescription

from capsule_nav.nodes.launching import END_WITH_PARENT, arguments_for, check_spelling, scan_arguments


def scan_description(backend: str) -> LaunchDescription:
    return command_description(arguments_for(backend), partial(scan_arguments, backend=backend))


def command_description(
    arguments: Mapping[str, str], words_for: Callable[[Mapping[str, str]], list[str]]
) -> LaunchDescription:
    """`arguments` have their descriptions, and `words_for` turns their values into the command's words."""

    def command(context: LaunchContext) -> list[ExecuteProcess]:
        check_spelling((word.partition(":=")[0] for word in context.argv), arguments)
        program = f"{get_package_prefix('capsule_nav')}/lib/capsule_nav/capsule-nav"
        words = words_for(context.launch_configurations)
        process = ExecuteProcess(
            cmd=[*END_WITH_PARENT, program, *words],  # ros2 launch orphans its processes when it is killed
            name=words[0],
            output="screen",
            additional_env={"PYTHONUNBUFFERED": "1"},
            sigterm_timeout="300",  # time to retreat and to write the report after Ctrl-C
            on_exit=_pass_failure_on,
        )
        return [process]

    declared = [DeclareLaunchArgument(name, default_value="", description=text) for name, text in arguments.items()]
    return LaunchDescription([*declared, OpaqueFunction(function=command)])


def _pass_failure_on(event: ProcessExited, context: LaunchContext) -> None:
    """An exception is the only way to make ros2 launch exit with a status other than 0."""
    if event.returncode and not context.is_shutdown:
        raise RuntimeError(f"the scan ended with status {event.returncode}")
