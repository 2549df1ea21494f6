"""Launch arguments reach the command as they were meant, and what cannot start is refused first."""

from pathlib import Path

import pytest
import typer

from capsule_nav.cli import app
from capsule_nav.errors import InputError
from capsule_nav.nodes import network, supervisor
from capsule_nav.nodes.launching import arguments_for, check_spelling, scan_arguments

ARGUMENTS = arguments_for("twin")


def parsed(launch_file="twin", **values):
    name, *words = scan_arguments(dict.fromkeys(arguments_for(launch_file), "") | values, launch_file)
    return typer.main.get_command(app).commands[name].make_context(name, words).params


def test_by_default_a_launch_is_in_real_time_on_this_host_into_a_new_folder():
    options = parsed()
    assert options["ros"] and options["real_time"] and options["lay_flat"]
    assert not (options["network"] or options["overwrite"] or options["stomach"])
    assert Path(options["out"]).parent == Path("runs")


def test_every_argument_reaches_the_command_as_text():
    texts = {"stomach": "-a b; $(c).stl", "out": "o", "rig": "r.yaml", "seed": "3", "label": "--left lobe"}
    texts |= {"units": "mm", "volume": "900.0", "planner": "optimizer", "controller": "pid", "profile": "gentle"}
    texts |= {"medium": "air", "lay_flat": "False", "overwrite": "True", "real_time": "False", "network": "True"}
    texts |= {"policy": "p.onnx", "actual": "b.stl", "perception": "False", "rviz": "True"}
    options = parsed(**texts)
    assert {name: str(options[name]) for name in ARGUMENTS} == texts
    assert Path(parsed(stomach="~/a.stl")["stomach"]) == Path.home() / "a.stl"


def test_the_benchs_launch_file_means_real_devices_unless_told_otherwise():
    assert parsed("hardware")["backend"] == "hardware"
    options = parsed("hardware", backend="emulated", fault="serial-noise@1, ctrl-c@2", operated="true")
    assert (options["backend"], options["operated"]) == ("emulated", True)
    assert list(options["fault"]) == ["serial-noise@1", "ctrl-c@2"]
    with pytest.raises(InputError, match="hardware or emulated"):
        parsed("hardware", backend="emulator")
    with pytest.raises(InputError, match="twin only"):
        parsed(backend="hardware")


@pytest.mark.parametrize(
    ("backend", "fault", "message"),
    [
        ("hardware", "arm-died@1", "needs --backend"),
        ("emulated", "arm-dead@1", "arm-died"),
        ("emulated", "pause", "time"),
    ],
)
def test_a_fault_that_cannot_be_injected_is_refused(backend, fault, message):
    with pytest.raises(InputError, match=message):
        supervisor.check_ros(backend, [fault])


def test_slips_are_named():
    check_spelling(["seed", "use_sim_time", "launch-prefix"], ARGUMENTS)
    with pytest.raises(InputError, match="did you mean 'stomach'"):
        check_spelling(["stomack"], ARGUMENTS)
    with pytest.raises(InputError, match="overwrite must be true or false"):
        scan_arguments({"overwrite": "ys"})


def test_without_ros_the_command_says_how_to_get_it(monkeypatch):
    monkeypatch.setattr(network, "find_spec", lambda name: None)
    with pytest.raises(InputError, match=r"needs rclpy.*capsule_nav\[ros\]"):
        supervisor.check_ros("twin")
