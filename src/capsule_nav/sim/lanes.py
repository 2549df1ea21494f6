"""Steps many twins at once, several to each vector instruction.

One twin's step is a long chain in which each result waits for the last, and leaves most of the processor idle.
"""

from capsule_nav.anatomy.wall import Wall
from capsule_nav.jit import inlined, kernel
from capsule_nav.sim.capsule_step import Body, Drive, Touch, TwinModel, feel_wall, is_stale, stepped
from capsule_nav.vectors import Array, Vec

# Twins lie side by side in one flat table, a row to each component. With the row's length known when compiling,
# LLVM can see that no two twins overlap.
LANES = 32
DRIVE, TOUCH, TIME = 8, 11, 17  # where these start, in vectors of three rows; the body comes first
TABLE_SIZE = (3 * TIME + 1) * LANES


@inlined
def enter_lane(table: Array, lane: int, body: Body, drive: Drive, time: float) -> None:
    _put_body(table, lane, body)
    _put(table, DRIVE, lane, drive.epm_change)
    _put(table, DRIVE + 1, lane, drive.moment_change)
    _put(table, DRIVE + 2, lane, (drive.extra_mass, drive.wrench_gain, drive.friction))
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
            mass, gain, friction = _get(table, DRIVE + 2, lane)
            drive = Drive(_get(table, DRIVE, lane), _get(table, DRIVE + 1, lane), mass, gain, friction)
            _put_body(table, lane, stepped(model, body_in(table, lane), drive, _touch(table, lane), tick / steps))


@inlined
def _get(table: Array, vector: int, lane: int) -> Vec:
    first = 3 * vector * LANES + lane
    return table[first], table[first + LANES], table[first + 2 * LANES]


@inlined
def _put(table: Array, vector: int, lane: int, a: Vec) -> None:
    first = 3 * vector * LANES + lane
    table[first], table[first + LANES], table[first + 2 * LANES] = a


@inlined
def body_in(table: Array, lane: int) -> Body:
    return Body(
        _get(table, 0, lane),
        _get(table, 1, lane),
        _get(table, 2, lane),
        _get(table, 3, lane),
        _get(table, 4, lane),
        _get(table, 5, lane),
        _get(table, 6, lane),
        _get(table, 7, lane),
    )


@inlined
def _put_body(table: Array, lane: int, body: Body) -> None:
    _put(table, 0, lane, body.position)
    _put(table, 1, lane, body.velocity)
    _put(table, 2, lane, body.spin)
    _put(table, 3, lane, body.rate)
    _put(table, 4, lane, body.heading)
    _put(table, 5, lane, body.keel)
    _put(table, 6, lane, body.epm)
    _put(table, 7, lane, body.epm_moment)


@inlined
def _touch(table: Array, lane: int) -> Touch:
    return Touch(
        _get(table, TOUCH, lane),
        _get(table, TOUCH + 1, lane),
        _get(table, TOUCH + 2, lane),
        _get(table, TOUCH + 3, lane),
        _get(table, TOUCH + 4, lane),
        _get(table, TOUCH + 5, lane),
    )


@inlined
def _put_touch(table: Array, lane: int, touch: Touch) -> None:
    _put(table, TOUCH, lane, touch.centre)
    _put(table, TOUCH + 1, lane, touch.reach)
    _put(table, TOUCH + 2, lane, touch.distances)
    _put(table, TOUCH + 3, lane, touch.tail_gradient)
    _put(table, TOUCH + 4, lane, touch.middle_gradient)
    _put(table, TOUCH + 5, lane, touch.nose_gradient)
