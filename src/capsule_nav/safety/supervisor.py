"""The last stage before the arm. It passes a command only if the arm can still stop within every limit after it."""

import math

import numpy as np

from capsule_nav.arm.kinematics import epm_twist, forward
from capsule_nav.arm.motion import QUEUE_SHAPE, empty_queue, enqueue, follow
from capsule_nav.arm.servo import retreat_clearance, retreat_speed, solve
from capsule_nav.jit import kernel
from capsule_nav.safety.tether_watch import TetherWatch
from capsule_nav.safety.workspace import EPM_HEIGHT, NOWHERE, PULL, WRIST_HEIGHT, Bounds, Workspace, tighten
from capsule_nav.settings.rig import Rig
from capsule_nav.signals import ArmState, CapsuleState, JointCommand, Registration
from capsule_nav.vectors import ZERO, Array, Vec, as_vec

PATIENCE = 0.25  # s of braking for a limit, after which that is a fault
RETREAT_TIME, RETREAT_TOLERANCE = 2.0, 0.002
STALL_SPEED, STALL_SHARE = 0.03, 0.1  # a stalled arm does under this share of a command of at least this speed
STALL_TIMEOUTS, RETREAT_TIMEOUTS = (
    2.5,
    4.0,
)  # in units of safety.stale_after, so that a slow host may loosen all at once
ROUNDING = 1e-9


class Supervisor:
    """Idle until its first command: it then sends only zeros, misses nothing, and does not retreat."""

    def __init__(self, rig: Rig, outline: Array, tether: TetherWatch | None = None) -> None:
        """`rig` comes from `flown_rig`, and `outline` holds the stomach's vertices or the corners of a box."""
        self._rig, self._outline, self._space = rig, outline, Workspace(rig, outline)
        self._retreat_clearance, self._queue, self._tether = retreat_clearance(rig), empty_queue(), tether
        self._registered: tuple[int, float] | None = None
        self._arm: ArmState | None = None
        self.brakings = 0
        self.reset()
        self._warm_up()

    def reset(self) -> None:
        """For the operator alone: clears the fault. The arm stays still until it is commanded anew."""
        self.fault: str | None = None
        self.retreating = False
        self._retreat_ends: float | None = None
        self.rest()

    def rest(self) -> None:
        """No more commands are to be expected. A retreat goes on."""
        self.limit: str | None = None
        self._command: JointCommand | None = None
        self._transit = False
        self._free_at = self._obeyed_at = math.inf

    def trip(self, fault: str, stop: bool = False) -> None:
        """Latches the first fault. The EPM retreats if it was at work, unless the arm is not to be trusted."""
        if self.fault is None:
            self.fault, self.retreating = fault, self._command is not None and not self._transit
        self.retreating = self.retreating and not stop

    def register(self, registration: Registration) -> None:
        if (registration.revision, registration.top) == self._registered:
            return
        outline = registration.placement.apply(self._outline)
        if not math.isfinite(registration.top + outline.sum()):
            self.trip("registration-invalid")
            return
        self._registered = registration.revision, registration.top
        self._space.move_stomach(outline, float(registration.top))
        if self._tether:
            self._tether.move_stomach(registration.placement)

    def update(
        self,
        command: JointCommand | None,
        arm: ArmState | None,
        now: float,
        capsule: CapsuleState | None = None,
        *,
        transit: bool = False,
    ) -> JointCommand:
        """Call once a period, with None for what has not come anew. `transit` marks the slow move to the start."""
        self._take(command, arm, now, transit)
        if capsule is not None and (capsule.lost or not math.isfinite(capsule.position.sum())):
            capsule = None
        self._watch_tether(capsule)
        time, speeds = now, np.zeros(6)
        if self._arm is not None and self.retreating:
            speeds = self._retreat(self._arm, now)
        elif self._arm is not None and self._command is not None and self.fault is None:
            time = now if command is None else min(command.time, now)
            place = NOWHERE if capsule is None else as_vec(capsule.position)
            speeds = self._obey(self._command.speeds, self._arm, time, now, place)
        oldest = now if self._arm is None else min(self._arm.time, now)
        enqueue(self._queue, oldest, self._acts_at(time, now), speeds)
        return JointCommand(time, speeds)

    def _warm_up(self) -> None:
        """Loading the kernels takes longer than a command may be late."""
        arm = ArmState(0.0, np.ones(6), np.zeros(6))
        self._ahead(arm, 0.0, 0.0)
        self._nearest(arm.angles, arm.speeds, np.zeros(6))
        self._rooms(self._space.bounds, arm.angles, arm.speeds, np.zeros(6), 1.0, NOWHERE)
        enqueue(empty_queue(), 0.0, 0.0, arm.speeds)

    def _take(self, command: JointCommand | None, arm: ArmState | None, now: float, transit: bool) -> None:
        """Keeps the inputs that are sound, and trips on the others."""
        stale_after = self._rig.safety.stale_after
        if arm is not None and _sound(arm.angles) and _sound(arm.speeds):
            self._arm = arm
        elif arm is not None:
            self.trip("arm-invalid", stop=True)
        if command is None and self._command is None and not self.retreating:
            return
        if self._arm is None or not _fresh(self._arm.time, now, stale_after):
            self.trip("arm-stale", stop=True)
        elif self._stalled(self._arm):
            self.trip("arm-stalled", stop=True)
        newest = command or self._command
        if newest is None or self.fault:
            return
        if not _sound(newest.speeds):
            self.trip("command-invalid")
        elif not _fresh(newest.time, now, stale_after):
            self.trip("command-stale")
        elif command is not None:
            self._command, self._transit = command, transit

    def _watch_tether(self, capsule: CapsuleState | None) -> None:
        if self._tether and capsule and self._arm and self._command and not self._transit:
            epm = forward(self._space.bounds.servo.arm, self._arm.angles).epm
            if fault := self._tether.fault(capsule, epm):
                self.trip(fault)

    def _stalled(self, arm: ArmState) -> bool:
        asked = max(map(abs, self._queue[0, 1:].tolist()))
        if asked < STALL_SPEED or max(map(abs, arm.speeds.tolist())) > STALL_SHARE * asked:
            self._obeyed_at = arm.time
        return arm.time - self._obeyed_at > self._rig.loop.latency + STALL_TIMEOUTS * self._rig.safety.stale_after

    def _obey(self, wanted: Array, arm: ArmState, time: float, now: float, capsule: Vec) -> Array:
        bounds = self._space.in_transit() if self._transit else self._space.bounds
        angles, speeds = self._ahead(arm, time, now)
        hold, command = self._hold(time, now), np.array(wanted, float)
        least = self._rooms(bounds, angles, speeds, command, hold, capsule)
        self.limit = None
        if not least.min() >= 0.0:
            braking = self._rooms(bounds, angles, speeds, np.zeros(6), hold, capsule)
            if braking[PULL] < 0.0 and not self._transit:
                self.trip("pull-limit")
                return self._retreat(arm, now)
            if min(braking[EPM_HEIGHT], braking[WRIST_HEIGHT]) < 0.0 and not self._transit:
                # The keep-out has risen around the arm, and the servo's nearest motion leads out of it.
                self._nearest(angles, speeds, command)
                least = self._rooms(bounds, angles, speeds, command, hold, capsule)
            self.limit = self._broken(least, braking)
        if self.limit is None:
            self._free_at = now
            return command
        self.brakings, self._free_at = self.brakings + 1, min(self._free_at, now)
        if now - self._free_at > PATIENCE:
            self.trip(self.limit)
        return np.zeros(6)

    def _retreat(self, arm: ArmState, now: float) -> Array:
        """Straight up, until the capsule must sink. It happens once: a blocked retreat is not taken up later."""
        bounds, command, hold = self._space.bounds, np.zeros(6), self._hold(now, now)
        angles, speeds = self._ahead(arm, now, now)
        room = self._space.top + self._retreat_clearance - forward(bounds.servo.arm, angles).epm[2]
        self._retreat_ends = self._retreat_ends or now + max(
            RETREAT_TIME, RETREAT_TIMEOUTS * self._rig.safety.stale_after
        )
        if room < RETREAT_TOLERANCE or now > self._retreat_ends:
            self.retreating = False
            return command
        solve(bounds.servo, angles, speeds, (0.0, 0.0, retreat_speed(room)), ZERO, command)
        least, braking = (self._rooms(bounds, angles, speeds, each, hold, NOWHERE) for each in (command, np.zeros(6)))
        return np.zeros(6) if self._broken(least, braking) else command

    def _nearest(self, angles: Array, speeds: Array, command: Array) -> None:
        servo = self._space.bounds.servo
        solve(servo, angles, speeds, *epm_twist(forward(servo.arm, angles), command), command)

    def _broken(self, least: Array, braking: Array) -> str | None:
        """An arm that is past a limit may move, as long as it gets no further past than braking would take it."""
        broken = np.flatnonzero(~(least >= np.minimum(braking, 0.0) - ROUNDING))
        return self._space.limits[broken[0]].fault if len(broken) else None

    def _acts_at(self, time: float, now: float) -> float:
        return max(time + self._rig.loop.latency, now)

    def _hold(self, time: float, now: float) -> float:
        """How long a command stays in force before the next period's can."""
        return now + self._rig.loop.period + self._rig.loop.latency - self._acts_at(time, now)

    def _ahead(self, arm: ArmState, time: float, now: float) -> tuple[Array, Array]:
        """The joints' angles and speeds at the moment when a command that answers `time` acts."""
        angles, speeds, acts_at = np.array(arm.angles, float), np.array(arm.speeds, float), self._acts_at(time, now)
        follow(self._space.bounds.servo.arm, self._queue, arm.time, max(acts_at, arm.time), angles, speeds)
        return angles, speeds

    def _rooms(self, bounds: Bounds, angles: Array, speeds: Array, command: Array, hold: float, capsule: Vec) -> Array:
        top_speed = self._rig.safety.transit_speed if self._transit else 0.999 * self._rig.arm.joint_speed
        least = np.empty(len(self._space.limits))
        _try_out(bounds, angles, speeds, command, top_speed, hold, capsule, least)
        return least


def _sound(values: Array) -> bool:
    return values.shape == (6,) and math.isfinite(sum(values.tolist()))


def _fresh(time: float, now: float, timeout: float) -> bool:
    return abs(now - time) < timeout - ROUNDING


@kernel
def _try_out(
    bounds: Bounds,
    angles: Array,
    speeds: Array,
    command: Array,
    top_speed: float,
    hold: float,
    capsule: Vec,
    least: Array,
) -> None:
    """Bring `command` within the joints' speed and acceleration, and find the rooms if it is held, then braked."""
    arm, period, queue = bounds.servo.arm, bounds.servo.period, np.zeros(QUEUE_SHAPE)
    angles, speeds = angles.copy(), speeds.copy()
    fastest, change, total = ROUNDING, ROUNDING, 0.0
    for joint in range(6):
        fastest, total = max(fastest, abs(command[joint])), total + command[joint]
    for joint in range(6):
        command[joint] *= min(top_speed / fastest, 1.0)
        change = max(change, abs(command[joint] - speeds[joint]))
    excess = max(1.0 - (arm.joint_acceleration * hold + ROUNDING) / change, 0.0)
    queue[0, 0] = hold
    for joint in range(6):
        command[joint] -= excess * (command[joint] - speeds[joint])
        queue[1, 1 + joint] = command[joint]
    time, moving = 0.0, math.isfinite(total)
    for index in range(len(least)):
        least[index] = math.inf if moving else math.nan
    while moving:
        follow(arm, queue, time, time + period, angles, speeds)
        tighten(bounds, angles, speeds, capsule, least)
        time += period
        moving = time < hold
        for joint in range(6):
            moving = moving or abs(speeds[joint]) > ROUNDING
