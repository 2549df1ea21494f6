"""Which nodes each back end has, and the topics between them. Imports no ROS."""

from dataclasses import dataclass, replace
from importlib.util import find_spec

from capsule_nav.bags import topics as t
from capsule_nav.bags.topics import Topic
from capsule_nav.settings.scan import LIVE_BACKENDS

HAS_TF = find_spec("tf2_msgs") is not None
SERVICES = ("arm", "start", "pause", "resume", "abort", "reset")
RECORDER, SAFETY, EMULATOR = "recorder", "safety", "emulator"
END_OF_BAG = "end of the bag"  # the source that a player names in its last camera cycle
NO_LOG_FILES = ["--ros-args", "--disable-external-lib-logs"]  # or else each node leaves one in ~/.ros

# Niceness, on the wall clock. The control chain has 0.
SOON, LATER = 5, 12


@dataclass(frozen=True)
class NodeSpec:
    entry: str  # "module:function" in this package; the function takes a Port and an Assignment
    publishes: tuple[Topic, ...]
    subscribes: tuple[Topic, ...] = ()
    niceness: int = 0


Graph = dict[str, NodeSpec]

UNBAGGED = (t.COVERAGE, t.FLOWN, t.NOTES, t.PREVIEW)
VIEW_TOPICS = (t.STOMACH, t.PATH_MARKER, t.CAPSULE_MARKER, *UNBAGGED, *([t.TF] if HAS_TF else []))
OPEN_TOPICS = (t.DIAGNOSTICS, t.JOY, t.GOAL, t.TF)  # which other programs may publish

_CAMERA, _ESTIMATE = (t.IMAGE, t.CAMERA_INFO), (t.TRACKING, t.CAPSULE)
_SIMULATED = (t.CLOCK, t.JOINTS, t.FIELD, t.CYCLE, t.TRUTH, *_CAMERA, t.CAMERA_CYCLE)
_PLAYED = (*(topic for topic in _SIMULATED if topic != t.TRUTH), t.SAMPLES, t.STATUS)
_SIMULATOR = {"twin": NodeSpec("twin:run", _SIMULATED, (t.COMMAND, t.RECORDED))}
_DRIVERS = {
    "arm_driver": NodeSpec("drivers:arm", (t.JOINTS, t.SENT, t.DIAGNOSTICS), (t.COMMAND,)),
    "array_driver": NodeSpec("drivers:array", (t.FIELD, t.ARRIVAL, t.DIAGNOSTICS)),
    "camera_driver": NodeSpec("drivers:camera", (*_CAMERA, t.DIAGNOSTICS), niceness=SOON),
}
_DEVICES = {
    "twin": _SIMULATOR,
    "gazebo": _SIMULATOR,
    "emulated": {EMULATOR: NodeSpec("emulator:run", (t.TRUTH, t.TRUE_JOINTS)), **_DRIVERS},
    "hardware": _DRIVERS,
    "replay": {"player": NodeSpec("player:run", _PLAYED, (t.RECORDED,))},
}


def graph_for(backend: str) -> Graph:
    live = backend in LIVE_BACKENDS
    nodes = _DEVICES[backend] | _stack(live)
    if backend == "replay":  # nothing in it can command an arm
        nodes = {name: nodes[name] for name in ("player", "localization", "perception")}
    own = (t.CONFIGURATION, t.MANIFEST, *VIEW_TOPICS, *([] if live else [t.RECORDED]))
    others = (topic for node in nodes.values() for topic in (*node.publishes, *node.subscribes))
    # It bags its own topics off the wire too: rclpy's serialize_message leaves stray bytes that strict readers refuse.
    bagged = tuple(topic for topic in dict.fromkeys([*others, *own]) if topic not in UNBAGGED)
    return nodes | {RECORDER: NodeSpec("recorder:run", own, bagged, LATER)}


def _stack(live: bool) -> Graph:
    percept = (t.PERCEPT,) if live else (t.PERCEPT, t.PERCEPT_CYCLE)
    cycle = (*_ESTIMATE, t.JOINTS, *percept)
    nodes = {
        "localization": NodeSpec("stack:localization", _ESTIMATE, (t.JOINTS, t.FIELD, *percept)),
        "perception": NodeSpec("perception:run", (*percept, t.LANDMARKS, t.DIAGNOSTICS), (*_ESTIMATE, t.IMAGE), LATER),
        "planner": NodeSpec(
            "planner:run", (t.SAMPLES, t.REFERENCE, t.STATUS, t.GOAL_ANSWER), (*cycle, t.OPERATION, t.GOAL), SOON
        ),
        "controller": NodeSpec("stack:controller", (t.TWIST,), (*cycle, t.STATUS, t.SAMPLES)),
        "arm": NodeSpec("stack:arm", (t.WANTED,), (t.TWIST, t.JOINTS, *percept)),
        SAFETY: NodeSpec("safety:run", (t.COMMAND, t.OPERATION, t.DIAGNOSTICS), (t.WANTED, *cycle, t.STATUS, t.JOY)),
    }
    # What more each publishes and reads: on the wall clock the array begins a cycle, and in lockstep the simulator.
    for name, (publishes, subscribes) in (
        {
            "localization": ((t.CYCLE,), (t.ARRIVAL,)),
            "perception": ((), (t.OPERATION,)),
            "planner": ((t.ZERO,), ()),
            "controller": ((), (t.SENT,)),
            SAFETY: ((), (t.SENT,)),
        }
        if live
        else {"localization": ((), (t.CYCLE,)), "perception": ((), (t.CAMERA_CYCLE,)), "controller": ((), (t.COMMAND,))}
    ).items():
        node = nodes[name]
        nodes[name] = replace(node, publishes=node.publishes + publishes, subscribes=node.subscribes + subscribes)
    return nodes
