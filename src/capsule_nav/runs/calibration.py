"""Recording a calibration sweep through the drivers and the supervisor, in one process."""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from capsule_nav.anatomy.generator import generate_stomach
from capsule_nav.devices.arm_driver import ArmDriver
from capsule_nav.devices.arm_reader import ArmReader
from capsule_nav.devices.array_driver import ArrayDriver
from capsule_nav.devices.emulation.bench import Emulator
from capsule_nav.devices.emulation.process import emulated_bench
from capsule_nav.devices.faults import DeviceFault
from capsule_nav.localization.sweep import Sweep
from capsule_nav.magnetics.array_layout import array_pose
from capsule_nav.safety.arming import plan_move
from capsule_nav.safety.move import Move
from capsule_nav.safety.supervisor import Supervisor
from capsule_nav.safety.sweep_path import keep_out_box, sweep_path
from capsule_nav.safety.workspace import Workspace
from capsule_nav.settings.rig import Rig
from capsule_nav.signals import ArmState
from capsule_nav.sim.calibration_sweep import CAPSULE_HEIGHT, CAPSULE_TIME, Events
from capsule_nav.vectors import Array

Ask = Callable[[str], object]  # returns once the operator has done it, and raises if they will not


def record_sweep(rig: Rig, keep_out_top: float, clear_bench: Ask, bring_capsule: Ask) -> Sweep:
    """The arm moves only after `clear_bench` has returned, and is released before `bring_capsule` is asked."""
    box = keep_out_box(rig, keep_out_top)
    space, supervisor = Workspace(rig, box), Supervisor(rig, box)
    rows = sweep_path(space)
    with ArmReader(rig) as reader, ArrayDriver(rig) as array:
        seconds = plan_move(space, reader.newest.state, rows[0]).duration + Move(rig, rows).duration
        clear_bench(
            f"The arm will move for {seconds:.0f} s. Are the capsule and all loose steel away, is nothing over the "
            f"array higher than z = {keep_out_top * 1e3:.0f} mm, and is everyone out of the arm's reach?"
        )
        approach = plan_move(space, reader.newest.state, rows[0])
        sweep = Move(rig, rows - rows[0] + approach.end)  # the same poses, by the windings that the approach chose
        with ArmDriver(rig, reader) as driver:
            driver.hold()
            follow = partial(_follow, rig, reader, array, driver, supervisor)
            follow(approach)
            empty = follow(sweep)
            # Once the program ends the robot may report another TCP, so the reader's correction is kept as it is now.
            correction = reader.read(rig.safety.stale_after)[-1].angles - reader.newest.state.angles
            reader.matched_to = None
        bring_capsule(
            f"The arm is released. Does the capsule lie about {CAPSULE_HEIGHT * 1e3:.0f} mm over the array's middle?"
        )
        reader.read(), array.read()
        time.sleep(CAPSULE_TIME)
        still = [replace(state, angles=state.angles + correction) for state in reader.read()]
        return Sweep.of(empty, [*still, *array.read()])


def _follow(
    rig: Rig, reader: ArmReader, array: ArrayDriver, driver: ArmDriver, supervisor: Supervisor, move: Move
) -> Events:
    events: Events = []
    period = rig.loop.period
    while not move.done:
        time.sleep(period - time.monotonic() % period)
        states: list[ArmState] = reader.read(period)
        events += [*states, *array.read()]
        arm = states[-1] if states else None
        command = supervisor.update(move.update(arm) if arm else None, arm, time.monotonic(), transit=True)
        if supervisor.fault:
            raise DeviceFault(supervisor.fault, "the supervisor stopped the sweep; see docs/safety.md")
        driver.send(command)
    return events


def record_emulated_sweep(rig: Rig, keep_out_top: float, seed: int) -> Sweep:
    """The emulator stands in for the operator too."""
    keep_out_box(rig, keep_out_top)
    lay_capsule = partial(_place_capsule, np.add(array_pose(rig)[1], (0.0, 0.0, CAPSULE_HEIGHT)))
    with emulated_bench(rig.as_simulated(), generate_stomach(seed, rig), seed, camera=False) as bench:
        emulated = rig.model_copy(update={"devices": bench.rig.devices})
        return record_sweep(
            emulated, keep_out_top, lambda _: bench.ask(_remove_capsule), lambda _: bench.ask(lay_capsule)
        )


def _remove_capsule(emulator: Emulator) -> None:
    emulator.twin.remove_capsule()


def _place_capsule(position: Array, emulator: Emulator) -> None:
    emulator.twin.place_capsule(position, np.array([1.0, 0.0, 0.0]))
