"""Launch arguments as the command line of `capsule-nav scan` or `replay`. Needs only the standard library."""

import difflib
import os
import time
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

from capsule_nav.errors import InputError

# An argument that is left empty takes the command's default.
_SHARED = {
    "stomach": "A mesh or a label map. Default: a generated stomach.",
    "out": "The run folder. Default: a new one under runs/.",
    "rig": "A YAML file of settings that differ from the default rig.",
    "seed": "The same seed gives the same flight.",
    "label": "The stomach's number or name in a label map.",
    "units": "Of a mesh. Default: told from its size.",
    "volume": "Distend to this many mL; 0 for never.",
    "planner": "As for capsule-nav scan.",
    "policy": "A policy file. Default: the shipped one.",
    "controller": "As for capsule-nav scan.",
    "profile": "fast or gentle.",
    "medium": "water or air.",
    "lay_flat": "Turn the stomach to its least depth. Default: true.",
    "perception": "Find the landmarks, and correct the scan from the camera. Default: true.",
    "actual": "Simulate this stomach instead of the planned one.",
    "overwrite": "Replace the run that out holds. Default: false.",
    "network": "Let the ROS environment decide how far discovery reaches. Default: false.",
    "rviz": "Open rviz2 on the scan. Default: false.",
}
_REAL_TIME = {"real_time": "Run no faster than the wall clock. Default: true."}
_OWN = {
    "twin": _REAL_TIME,
    "gazebo": _REAL_TIME | {"gui": "Open Gazebo's window. Default: false."},
    "hardware": {
        "backend": "hardware or emulated. Default: hardware.",
        "fault": "Emulated: faults to inject, as NAME@SECONDS, with commas between them.",
        "operated": "Emulated: wait for arm, start and reset, as hardware does. Default: false.",
    },
}
REPLAY_ARGUMENTS = {
    "bag": "A rosbag2's folder, one of its files, or a run folder with a bag.",
    "rig": "A YAML file of settings that differ from the recorded rig.",
    "stomach": "In place of the bag's: a run folder, a mesh or a label map.",
    "remap": "Topics' names in the bag, as OURS:=THE_BAG'S, with commas between them.",
    "images": "Play the camera's frames into perception. Default: true.",
    **{name: _SHARED[name] for name in ("out", "label", "units", "overwrite", "rviz")},
    **_REAL_TIME,
}
END_WITH_PARENT = ["setpriv", "--pdeathsig", "TERM"]  # before a command: it gets SIGTERM when its starter dies
_DENIABLE = ("lay_flat", "perception", "images")  # on by default, and the command has --no-NAME
_SWITCHES = (*_DENIABLE, "real_time", "overwrite", "network", "rviz", "gui", "operated")
_LISTS = ("fault", "remap")
_TRUTH = {"true": True, "1": True, "false": False, "0": False}
_PATHS = ("stomach", "out", "rig", "policy", "actual", "bag")


def arguments_for(backend: str) -> dict[str, str]:
    return _SHARED | _OWN[backend]


def check_spelling(names: Iterable[str], known: Collection[str]) -> None:
    """`ros2 launch` ignores unknown arguments. Those unlike ours may belong to a launch file that includes this one."""
    for name in names:
        if name not in known and (close := difflib.get_close_matches(name, known, n=1, cutoff=0.75)):
            raise InputError(f"unknown launch argument '{name}'; did you mean '{close[0]}'?")


def scan_arguments(values: Mapping[str, str], backend: str = "twin") -> list[str]:
    if backend != "hardware" and values.get("backend", backend) not in (backend, ""):
        raise InputError(f"this launch file runs the back end {backend} only")
    given = _given(values, arguments_for(backend))
    if given.setdefault("backend", backend) not in (backend, "emulated"):
        raise InputError(f"backend must be hardware or emulated, not {given['backend']!r}")
    return _words("scan", given.pop("stomach", None), given)


def replay_arguments(values: Mapping[str, str]) -> list[str]:
    given = _given(values, REPLAY_ARGUMENTS)
    if "bag" not in given:
        raise InputError("name the bag to play: bag:=PATH")
    return _words("replay", given.pop("bag"), given)


def _given(values: Mapping[str, str], known: Collection[str]) -> dict[str, str]:
    """Over the defaults in which a launch differs from the command."""
    defaults = {"out": f"runs/{time.strftime('%Y%m%d-%H%M%S')}-{os.getpid()}", "real_time": "true"}
    given = {name: text for name in known if (text := values.get(name) or defaults.get(name))}
    # The shell leaves a tilde after := alone.
    return given | {
        name: str(Path(given[name]).expanduser()) for name in _PATHS if given.get(name, "").startswith("~/")
    }


def _words(command: str, file: str | None, options: Mapping[str, str]) -> list[str]:
    words = [word for name, text in options.items() for word in _option(name, text)]
    return [command, "--ros", *words, *(["--", file] if file else [])]


def _option(name: str, text: str) -> list[str]:
    flag = name.replace("_", "-")
    if name not in _SWITCHES:
        return [f"--{flag}={each}" for each in (text.replace(",", " ").split() if name in _LISTS else [text])]
    if text.lower() not in _TRUTH:
        raise InputError(f"{name} must be true or false, not {text!r}")
    if _TRUTH[text.lower()]:
        return [f"--{flag}"]
    return [f"--no-{flag}"] if name in _DENIABLE else []
