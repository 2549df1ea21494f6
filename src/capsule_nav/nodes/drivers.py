"""The three devices' nodes. They cannot tell the emulators from the bench, and none of them ever reconnects."""

import math
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from capsule_nav.bags import readers, topics
from capsule_nav.devices.arm_driver import ArmDriver
from capsule_nav.devices.arm_reader import ArmReader
from capsule_nav.devices.array_driver import ArrayDriver
from capsule_nav.devices.camera_driver import CameraDriver
from capsule_nav.devices.faults import DeviceFault
from capsule_nav.magnetics.array_layout import sensor_points
from capsule_nav.nodes import messages
from capsule_nav.nodes.diagnostics import INTERVAL, Diagnostics
from capsule_nav.nodes.lifeline import BEAT, Assignment
from capsule_nav.nodes.port import Port
from capsule_nav.optics import camera_model
from capsule_nav.settings.rig import Rig
from capsule_nav.signals import CameraFrame, JointCommand

HALTING = " halting"  # follows the token in the commands that answer a fault or Ctrl-C


def arm(port: Port, assignment: Assignment) -> None:
    """It only reads until this scan's first command, which comes after the operator's `arm`."""
    rig = _rig(assignment)
    port.passwords[topics.COMMAND] = assignment.token.encode()
    port.open()
    with _latching(port), ArmReader(rig) as reader:
        port.connect()
        publisher = threading.Thread(target=_publish_joints, args=(port, reader), daemon=True)
        publisher.start()
        with _latching(port):
            port.wait(topics.COMMAND)
            with ArmDriver(rig, reader) as driver:
                _obey(port, driver, rig.safety.stale_after)


def _obey(port: Port, driver: ArmDriver, stale_after: float) -> None:
    driver.hold()
    port.discard([topics.COMMAND])
    try:
        while port.wait(topics.COMMAND, stale_after):
            message = port.newest(topics.COMMAND)
            command = readers.read_command(message)
            driver.send(command)
            now, age = time.monotonic(), readers.nanoseconds(message.points[0].time_from_start) / 1e9
            sent = JointCommand(command.time - age if age else now, command.speeds)
            port.publish(topics.SENT, messages.write_command(sent, now=now))
            if message.header.frame_id.endswith(HALTING):
                _note_halt(port, now)
        with suppress(DeviceFault):
            driver.hold()
        raise DeviceFault("safety-silent", "the safety supervisor sends no commands, so the arm has been stopped")
    except DeviceFault as fault:
        _note_halt(port, time.monotonic())
        port.lifeline.report(fault.name, fault.advice)  # now, as releasing the arm takes a while
        raise


def _note_halt(port: Port, now: float) -> None:
    if "halted" not in port.lifeline.pulse.notes:
        port.lifeline.note(halted=now)


def _publish_joints(port: Port, reader: ArmReader) -> None:
    diagnostics = Diagnostics(port)
    try:
        while port.lifeline.stop is None:
            for state in reader.read(BEAT):
                port.publish(topics.JOINTS, messages.write_arm(state))
            if not port.lifeline.pulse.faults:
                diagnostics.say(time.monotonic(), messages.OK, "connected", speed_slider=reader.newest.speed_slider)
    except DeviceFault as fault:
        port.lifeline.report(fault.name, fault.advice)


def array(port: Port, assignment: Assignment) -> None:
    """Once a period it says when the newest frame arrived, and that begins a control cycle."""
    rig, diagnostics = _rig(assignment), Diagnostics(port)
    sensors, period, due = sensor_points(rig), rig.loop.period, -math.inf
    port.open()
    with _latching(port), ArrayDriver(rig) as driver:
        port.connect()
        driver.read()
        while True:
            frames, received_at = driver.read(BEAT), driver.received_at
            port.check()
            for frame in frames:
                port.publish(topics.FIELD, messages.write_frame(frame, sensors))
            if frames and frames[-1].time >= due - 0.5 / rig.array.rate:
                due = max(due + period, frames[-1].time + period / 2)
                port.publish(topics.ARRIVAL, messages.write_cycle(received_at, readers.stamp_of(frames[-1].time)))
            noisy = driver.statistics.skipped_bytes > 0
            level, text = (messages.WARN, "serial-noise") if noisy else (messages.OK, "connected")
            if noisy and "warning" not in port.lifeline.pulse.notes:
                port.lifeline.note(warning=text)
            diagnostics.say(time.monotonic(), level, text, **vars(driver.statistics))


def camera(port: Port, assignment: Assignment) -> None:
    rig, diagnostics = _rig(assignment), Diagnostics(port)
    if not assignment.job.options.perception:
        port.connect()
        port.idle()
    with _latching(port), CameraDriver(rig) as driver:
        port.connect()
        while True:
            if frame := driver.read(BEAT):
                publish_image(port, rig, frame)
                diagnostics.say(frame.time, messages.OK, "connected", frames=driver.frames)
            port.check()


def publish_image(port: Port, rig: Rig, frame: CameraFrame) -> None:
    port.publish(topics.IMAGE, messages.write_image(frame))
    port.publish(topics.CAMERA_INFO, messages.write_camera_info(frame.time, camera_model(rig)))


def _rig(assignment: Assignment) -> Rig:
    rig = assignment.job.rig
    return rig.model_copy(update={"devices": assignment.devices}) if assignment.devices else rig


@contextmanager
def _latching(port: Port) -> Iterator[None]:
    """A device's fault is reported, and stays on /diagnostics until the node is stopped."""
    try:
        yield
    except DeviceFault as fault:
        port.lifeline.report(fault.name, fault.advice)
        diagnostics = Diagnostics(port)
        while True:
            if port.lifeline.started:
                diagnostics.say(time.monotonic(), messages.ERROR, fault.name, advice=fault.advice)
            port.idle(INTERVAL)
