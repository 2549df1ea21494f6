"""rviz2 and robot_state_publisher beside a scan's nodes. Imports no rclpy."""

import os
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from importlib.resources import files
from pathlib import Path
from tempfile import TemporaryDirectory

import yaml

from capsule_nav.arm.description import robot_description
from capsule_nav.bags.topics import GOAL, NAMESPACE
from capsule_nav.errors import InputError
from capsule_nav.nodes.launching import END_WITH_PARENT
from capsule_nav.settings.rig import Rig

LAYOUT = files("capsule_nav") / "config" / "view.rviz"
PROGRAMS = ("robot_state_publisher", "rviz2")  # each in the package of its name
GRACE = 3.0


def check_viewer() -> None:
    """Raises InputError if the view could not open."""
    _programs()
    if not (os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")):
        raise InputError("rviz2 needs a display, and DISPLAY is not set")


@contextmanager
def viewing(rig: Rig, namespace: str, environment: Mapping[str, str], sim_time: bool) -> Iterator[None]:
    """The scan does not depend on either program: closing the window leaves it running."""
    with TemporaryDirectory(prefix="capsule_nav_") as folder, ExitStack() as stack:
        arguments = viewer_arguments(Path(folder), rig, namespace, sim_time)
        for name, program in _programs().items():
            command = [*END_WITH_PARENT, program, *arguments[name]]
            process = subprocess.Popen(command, env=environment, stdin=subprocess.DEVNULL, start_new_session=True)
            stack.callback(_end, process)
        yield


def viewer_arguments(folder: Path, rig: Rig, namespace: str, sim_time: bool) -> dict[str, list[str]]:
    """For each program. Writes the files that they name to `folder`."""
    parameters, layout = folder / "parameters.yaml", folder / "view.rviz"
    values = {"use_sim_time": sim_time, "robot_description": robot_description(rig), "publish_frequency": 50.0}
    parameters.write_text(yaml.safe_dump({"/**": {"ros__parameters": values}}), "utf-8")
    # Only the host's first scan has the global topics.
    goal = GOAL.name if namespace == NAMESPACE else namespace + GOAL.name
    layout.write_text(
        LAYOUT.read_text("utf-8").replace(f"{NAMESPACE}/", f"{namespace}/").replace(GOAL.name, goal), "utf-8"
    )
    moved = [] if namespace == NAMESPACE else [f"/{name}:={namespace}/{name}" for name in ("clock", "tf", "tf_static")]
    common = ["--ros-args", *(word for rule in (f"__ns:={namespace}", *moved) for word in ("--remap", rule))]
    return {
        "robot_state_publisher": [*common, "--params-file", str(parameters)],
        "rviz2": ["--display-config", str(layout), *common, "--param", f"use_sim_time:={str(sim_time).lower()}"],
    }


def _programs() -> dict[str, str]:
    try:
        from ament_index_python import get_package_prefix

        return {name: f"{get_package_prefix(name)}/lib/{name}/{name}" for name in PROGRAMS}
    except (ImportError, KeyError, OSError):
        packages = " ".join(f"ros-jazzy-{name.replace('_', '-')}" for name in PROGRAMS)
        raise InputError(f"the view needs a sourced ROS 2 install with: apt install {packages}") from None


def _end(process: subprocess.Popen[bytes]) -> None:
    process.terminate()
    with suppress(subprocess.TimeoutExpired):
        process.wait(GRACE)
    process.kill()
    process.wait()
