"""Learning, in flight, the constants that calibration left wrong: the EPM, the clock, each channel's gain and offset.

Each frame adds what it says about them, with the capsule's unknowns eliminated, to one information matrix.
"""

import math

import numpy as np

from capsule_nav.jit import kernel
from capsule_nav.localization.capsule_fit import (
    EPM,
    RIG_CONSTANTS,
    STRENGTH,
    UNKNOWNS,
    Problem,
    add_capsule_prior,
    weighted_products,
)
from capsule_nav.localization.cholesky import factorize, inverse_block, inverse_root, row_product, solve, whiten
from capsule_nav.localization.epm_field import CLOCK, MOMENT, MOUNT
from capsule_nav.magnetics.calibration import Calibration
from capsule_nav.vectors import Array

# Standard deviations before the first frame. The EPM's strength shows in any frame, so its prior can be wide.
MOUNT_SPREAD, ANGLE_SPREAD, EPM_MOMENT_SPREAD, CLOCK_SPREAD = 1e-3, math.radians(0.4), 0.1, 1e-3
CAPSULE_MOMENT_SPREAD, GAIN_SPREAD, OFFSET_SPREAD = 0.01, 0.001, 0.25e-6
LEARN_EVERY, REFRESH_EVERY = 4, 32  # frames; the constants change slowly, and these bound their cost
MEMORY = 6000  # frames; forgetting lets the constants follow a drift
MAX_CHANNELS = 150  # solving for the errors of more would take longer than a frame lasts
ARM_REACH = 0.5  # about how far the EPM moves per radian of error in the joints


class RigErrors:
    """`values` holds the EPM's parameters, the capsule's moment, then each channel's gain error and offset.

    `channel_covariance` holds, for each channel, the gain's variance, its covariance with the offset, and the offset's.
    """

    def __init__(self, calibration: Calibration) -> None:
        self._channels = channels = calibration.gains.size
        self._moment = float(np.linalg.norm(calibration.epm_moment))
        self._initial = np.array([*calibration.epm_parameters, calibration.capsule_moment, *[0.0, 0.0] * channels])
        moment = self._moment * np.array([EPM_MOMENT_SPREAD, ANGLE_SPREAD, ANGLE_SPREAD])
        rig = [*[MOUNT_SPREAD] * 3, *moment, CLOCK_SPREAD, CAPSULE_MOMENT_SPREAD * calibration.capsule_moment]
        self._spreads = np.array(rig + [GAIN_SPREAD, OFFSET_SPREAD] * (channels if channels <= MAX_CHANNELS else 0))
        self.reset()

    def reset(self) -> None:
        self.values = self._initial.copy()
        self.channel_covariance = np.tile([GAIN_SPREAD**2, 0.0, OFFSET_SPREAD**2], (self._channels, 1))
        self._covariance = np.diag(self._spreads[:RIG_CONSTANTS] ** 2)
        self._information, self._gradient = np.diag(self._spreads**-2), np.zeros_like(self._spreads)
        self._frames = 0

    def set_prior(self, problem: Problem, joint_error: float) -> None:
        """For a frame in which the arm's angles are known to `joint_error`."""
        _set_prior(problem.rig_information, self._covariance, self._moment, joint_error)

    def learn(self, problem: Problem, unknowns: Array, weights: Array, joint_error: float) -> None:
        """From a fitted frame. `weights` leave out the channels' uncertainty, which is being solved for here."""
        if self._frames % LEARN_EVERY == 0:
            _accumulate(problem, unknowns, weights, self._moment, joint_error, self._information, self._gradient)
        if self._frames % (REFRESH_EVERY if self._frames > REFRESH_EVERY else LEARN_EVERY) == 0:
            self._covariance = _refresh(
                self._information, self._gradient, self._initial, self._spreads, self.values, self.channel_covariance
            )
        self._frames += 1


@kernel
def _wobble(parameter: int, moment: float, joint_error: float) -> float:
    """Variance by which the EPM's mount or moment seems off in a single frame."""
    return (joint_error * (ARM_REACH if parameter < MOMENT else moment)) ** 2


@kernel
def _set_prior(information: Array, covariance: Array, moment: float, joint_error: float) -> None:
    widened = covariance.copy()
    for i in range(MOUNT, CLOCK):
        widened[i, i] += _wobble(i, moment, joint_error)
    factorize(widened)
    information[:] = inverse_block(widened, RIG_CONSTANTS)


@kernel
def _accumulate(
    problem: Problem,
    unknowns: Array,
    weights: Array,
    moment: float,
    joint_error: float,
    information: Array,
    gradient: Array,
) -> None:
    slopes, count = problem.slopes.copy(), len(gradient)
    fleeting = EPM + CLOCK  # the capsule's unknowns and the arm's wobble belong to this frame alone
    faded = np.zeros(len(weights))
    for channel in range(len(weights)):
        if problem.faded_weights[channel] > 0.0:
            faded[channel] = weights[channel] * problem.faded_weights[channel] / problem.weights[channel]
        for i in range(EPM, STRENGTH + 1):
            slopes[UNKNOWNS, channel] += slopes[i, channel] * unknowns[i]
    products = weighted_products(slopes, faded)

    # One row for each constant, and a last for the residual: its products with the fleeting unknowns' slopes.
    coupling = np.empty((count + 1, fleeting))
    for i in range(RIG_CONSTANTS):
        gradient[i] += products[UNKNOWNS, EPM + i]
        for j in range(fleeting):
            coupling[i, j] = products[EPM + i, j]
        for j in range(i + 1):
            information[i, j] += products[EPM + i, EPM + j]
    for i in range(RIG_CONSTANTS, count):
        channel, is_offset = divmod(i - RIG_CONSTANTS, 2)
        reading = problem.background[channel] + problem.signal[channel]
        weighted = (1.0 if is_offset else reading) * faded[channel] ** 2
        gradient[i] += weighted * slopes[UNKNOWNS, channel]
        information[i, i - is_offset] += weighted * reading
        information[i, i] += weighted * is_offset
        for j in range(fleeting):
            coupling[i, j] = weighted * slopes[j, channel]
        for j in range(RIG_CONSTANTS):
            information[i, j] += weighted * slopes[EPM + j, channel]
    coupling[count] = products[UNKNOWNS, :fleeting]

    normal = products[:fleeting, :fleeting].copy()
    add_capsule_prior(unknowns, normal, coupling[count])
    for i in range(MOUNT, CLOCK):
        normal[EPM + i, EPM + i] += 1.0 / _wobble(i, moment, joint_error)
    factorize(normal)
    whiten(normal, coupling)
    for i in range(count):
        gradient[i] -= row_product(coupling, i, coupling, count, fleeting)
    columns = coupling.T.copy()
    for i in range(count):
        for k in range(fleeting):
            for j in range(i + 1):
                information[i, j] -= coupling[i, k] * columns[k, j]


@kernel
def _refresh(
    information: Array, gradient: Array, initial: Array, spreads: Array, values: Array, channel_covariance: Array
) -> Array:
    """Moves the values to the optimum, and returns the covariance of the rig's constants."""
    count, forgotten = len(gradient), REFRESH_EVERY / MEMORY
    factor = information.copy()
    factorize(factor)
    solve(factor, gradient)
    root = inverse_root(factor, count)
    for channel in range((count - RIG_CONSTANTS) // 2):
        gain = RIG_CONSTANTS + 2 * channel
        for index, (i, j) in enumerate(((gain, gain), (gain, gain + 1), (gain + 1, gain + 1))):
            channel_covariance[channel, index] = row_product(root, i, root, j, count)
    information *= 1.0 - forgotten
    for i in range(count):
        values[i] += gradient[i]
        information[i, i] += forgotten / spreads[i] ** 2
        gradient[i] = forgotten / spreads[i] ** 2 * (initial[i] - values[i])
    return inverse_block(factor, RIG_CONSTANTS)
