"""Launch arguments as a `capsule-nav scan` command line. Needs only the standard library."""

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
_ON_UNLESS_DENIED, _ON_BY_DEFAULT = ("lay_flat", "perception"), ("lay_flat", "perception", "real_time")
_SWITCHES = (*_ON_BY_DEFAULT, "overwrite", "network", "rviz", "gui", "operated")
_TRUTH = {"true": True, "1": True, "false": False, "0": False}
_PATHS = ("stomach", "out", "rig", "policy", "actual", "bag")


def arguments_for(backend: str) -> dict[str, str]:
    return _SHARED | _OWN[backend]


def check_spelling(names: Iterable[str], known: Collection[str]) -> None:
    """`ros2 launch` ignores unknown arguments. Those unlike ours may belong to a launch file that includes this one."""
    for name in names:
        if name not in known and (close := difflib.get_close_matches(name, known, n=1, cutoff=0.75)):
            raise InputError(f"unknown launch argument '{name}'; did you mean '{close[0]}'?")


def is_true(name: str, text: str) -> bool:
    if text.lower() not in _TRUTH:
        raise InputError(f"{name} must be true or false, not {text!r}")
    return _TRUTH[text.lower()]


def given_values(values: Mapping[str, str], known: Iterable[str]) -> dict[str, str]:
    given = {name: values[name] for name in known if values.get(name)}
    given.setdefault("out", f"runs/{time.strftime('%Y%m%d-%H%M%S')}-{os.getpid()}")
    # The shell leaves a tilde after := alone.
    return given | {
        name: str(Path(given[name]).expanduser()) for name in _PATHS if given.get(name, "").startswith("~/")
    }


def scan_arguments(values: Mapping[str, str], backend: str = "twin") -> list[str]:
    known = arguments_for(backend)
    if backend != "hardware" and values.get("backend", backend) not in (backend, ""):
        raise InputError(f"this launch file runs the back end {backend} only")
    given = given_values(values, known)
    if given.setdefault("backend", backend) not in (backend, "emulated"):
        raise InputError(f"backend must be hardware or emulated, not {given['backend']!r}")
    words = ["scan", "--ros", *(f"--fault={fault}" for fault in given.pop("fault", "").replace(",", " ").split())]
    for name in (name for name in _SWITCHES if name in known):
        if is_true(name, given.pop(name, str(name in _ON_BY_DEFAULT))):
            words.append(f"--{name.replace('_', '-')}")
        elif name in _ON_UNLESS_DENIED:
            words.append(f"--no-{name.replace('_', '-')}")
    stomach = ["--", given.pop("stomach")] if "stomach" in given else []
    return [*words, *(f"--{name}={value}" for name, value in given.items()), *stomach]
