"""The arguments of `replay.launch.py` as a `capsule-nav replay` command line. Needs only the standard library."""

from collections.abc import Mapping

from capsule_nav.errors import InputError
from capsule_nav.nodes.launching import arguments_for, given_values, is_true

_AS_FOR_SCAN = ("out", "label", "units", "overwrite", "real_time", "rviz")
ARGUMENTS = {
    "bag": "A rosbag2's folder, one of its files, or a run folder with a bag.",
    "rig": "A YAML file of settings that differ from the recorded rig.",
    "stomach": "In place of the bag's: a run folder, a mesh or a label map.",
    "remap": "Topics' names in the bag, as OURS:=THE_BAG'S, with commas between them.",
    "images": "Play the camera's frames into perception. Default: true.",
} | {name: arguments_for("twin")[name] for name in _AS_FOR_SCAN}
# Each switch's default, and its word for true and for false.
_SWITCHES = {
    "images": (True, None, "--no-images"),
    "real_time": (True, "--real-time", None),
    "rviz": (False, "--rviz", None),
    "overwrite": (False, "--overwrite", None),
}


def replay_arguments(values: Mapping[str, str]) -> list[str]:
    given = given_values(values, ARGUMENTS)
    if not (bag := given.pop("bag", None)):
        raise InputError("name the bag to play: bag:=PATH")
    words = ["replay", "--ros", *(f"--remap={rule}" for rule in given.pop("remap", "").replace(",", " ").split())]
    for name, (default, yes, no) in _SWITCHES.items():
        if word := yes if is_true(name, given.pop(name, str(default))) else no:
            words.append(word)
    return [*words, *(f"--{name}={value}" for name, value in given.items()), "--", bag]
