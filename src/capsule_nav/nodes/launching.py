"""Launch arguments as a `capsule-nav scan` command line. Needs only the standard library."""

import difflib
import os
import time
from collections.abc import Iterable, Mapping
from pathlib import Path

from capsule_nav.errors import InputError

# An argument that is left empty takes the command's default.
ARGUMENTS = {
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
    "overwrite": "Replace the run that out holds. Default: false.",
    "real_time": "Run no faster than the wall clock. Default: true.",
    "network": "Let the ROS environment decide how far discovery reaches. Default: false.",
}
_SWITCHES = {"lay_flat": True, "overwrite": False, "real_time": True, "network": False}
_TRUTH = {"true": True, "1": True, "false": False, "0": False}
_PATHS = ("stomach", "out", "rig", "policy")


def check_spelling(names: Iterable[str]) -> None:
    """`ros2 launch` ignores unknown arguments. Those unlike ours may belong to a launch file that includes this one."""
    for name in names:
        if name not in ARGUMENTS and (close := difflib.get_close_matches(name, ARGUMENTS, n=1, cutoff=0.75)):
            raise InputError(f"unknown launch argument '{name}'; did you mean '{close[0]}'?")


def scan_arguments(values: Mapping[str, str]) -> list[str]:
    given = {name: values[name] for name in ARGUMENTS if values.get(name)}
    given.setdefault("out", f"runs/{time.strftime('%Y%m%d-%H%M%S')}-{os.getpid()}")
    # The shell leaves a tilde after := alone.
    given |= {name: str(Path(given[name]).expanduser()) for name in _PATHS if given.get(name, "").startswith("~/")}
    words = ["scan", "--ros"]
    for name, default in _SWITCHES.items():
        text = given.pop(name, str(default))
        if text.lower() not in _TRUTH:
            raise InputError(f"{name} must be true or false, not {text!r}")
        if name == "lay_flat":
            words.append("--lay-flat" if _TRUTH[text.lower()] else "--no-lay-flat")
        elif _TRUTH[text.lower()]:
            words.append(f"--{name.replace('_', '-')}")
    stomach = ["--", given.pop("stomach")] if "stomach" in given else []
    return [*words, *(f"--{name}={value}" for name, value in given.items()), *stomach]
