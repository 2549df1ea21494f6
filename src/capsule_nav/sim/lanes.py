"""Steps many twins at once, several to each vector instruction.

One twin's step is a long chain in which each result waits for the last, and leaves most of the processor idle.
"""

from capsule_nav.anatomy.wall import Wall
from capsule_nav.jit import kernel
from capsule_nav.sim.capsule_step import Body, Drive, Touch, TwinModel, feel_wall, is_stale, stepped
from capsule_nav.sim.lane_table import LANES, get, put
from capsule_nav.vectors import Array

DRIVE, TOUCH, TIME = 8, 11, 17  # where these start, in vectors of three rows; the body comes first
TABLE_SIZE = (3 * TIME + 1) * LANES


@kernel
def enter_lane(table: Array, lane: int, body: Body, drive: Drive, time: float) -> None:
    _put_body(table, lane, body)
    put(table, DRIVE, lane, drive.epm_change)
    put(table, DRIVE + 1, lane, drive.moment_change)
    put(table, DRIVE + 2, lane, (drive.extra_mass, drive.wrench_gain, drive.friction))
    table[3 * TIME * LANES + lane] = time


@kernel
def run_lanes(model: TwinModel, wall: Wall, table: Array, count: int, steps: int, tick: float) -> None:
    """Take the first `count` twins, all near the wall, through one tick."""
    count = min(count, LANES)  # for LLVM to know
    for step in range(steps):
        for lane in range(count):
            body = body_in(table, lane)
            if step == 0 or is_stale(model, body, _touch(table, lane)):
                time, left = table[3 * TIME * LANES + lane], (steps - 1 - step) * tick / steps
                _put_touch(table, lane, feel_wall(model, wall, body, time, left))
        for lane in range(count):
            mass, gain, friction = get(table, DRIVE + 2, lane)
            drive = Drive(get(table, DRIVE, lane), get(table, DRIVE + 1, lane), mass, gain, friction)
            _put_body(table, lane, stepped(model, body_in(table, lane), drive, _touch(table, lane), tick / steps))


@kernel
def body_in(table: Array, lane: int) -> Body:
    return Body(
        get(table, 0, lane),
        get(table, 1, lane),
        get(table, 2, lane),
        get(table, 3, lane),
        get(table, 4, lane),
        get(table, 5, lane),
        get(table, 6, lane),
        get(table, 7, lane),
    )


@kernel
def _put_body(table: Array, lane: int, body: Body) -> None:
    put(table, 0, lane, body.position)
    put(table, 1, lane, body.velocity)
    put(table, 2, lane, body.spin)
    put(table, 3, lane, body.rate)
    put(table, 4, lane, body.heading)
    put(table, 5, lane, body.keel)
    put(table, 6, lane, body.epm)
    put(table, 7, lane, body.epm_moment)


@kernel
def _touch(table: Array, lane: int) -> Touch:
    return Touch(
        get(table, TOUCH, lane),
        get(table, TOUCH + 1, lane),
        get(table, TOUCH + 2, lane),
        get(table, TOUCH + 3, lane),
        get(table, TOUCH + 4, lane),
        get(table, TOUCH + 5, lane),
    )


@kernel
def _put_touch(table: Array, lane: int, touch: Touch) -> None:
    put(table, TOUCH, lane, touch.centre)
    put(table, TOUCH + 1, lane, touch.reach)
    put(table, TOUCH + 2, lane, touch.distances)
    put(table, TOUCH + 3, lane, touch.tail_gradient)
    put(table, TOUCH + 4, lane, touch.middle_gradient)
    put(table, TOUCH + 5, lane, touch.nose_gradient)
