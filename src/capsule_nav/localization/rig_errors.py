"""Learning, in flight, the constants that calibration left wrong: the EPM, the clock, and every channel's gain.

Each frame adds what it says about them, with the capsule's unknowns eliminated, to one information matrix.
"""

import math

import numpy as np

from capsule_nav.jit import kernel
from capsule_nav.localization.calibration import Calibration
from capsule_nav.localization.capsule_fit import (
    EPM,
    RIG_CONSTANTS,
    STRENGTH,
    UNKNOWNS,
    Problem,
    add_capsule_prior,
    weighted_products,
)
from capsule_nav.localization.cholesky import factorize, inverse_block, row_product, solve, whiten
from capsule_nav.localization.epm_field import CLOCK, MOMENT, MOUNT
from capsule_nav.vectors import Array

# Standard deviations before the first frame. The EPM's strength shows in any frame, so its prior can be wide.
MOUNT_SPREAD, ANGLE_SPREAD, EPM_MOMENT_SPREAD, CLOCK_SPREAD = 1e-3, math.radians(0.4), 0.1, 1e-3
CAPSULE_MOMENT_SPREAD, GAIN_SPREAD = 0.01, 0.001
MEMORY = 3000  # frames; forgetting lets the constants follow a drift
REFRESH_EVERY = 10  # frames
MAX_GAINS = 150  # solving for more would take longer than a frame lasts
ARM_REACH = 0.5  # about how far the EPM moves per radian of error in the joints


class RigErrors:
    """`values` holds the EPM's parameters, the capsule's moment, then each channel's relative gain error."""

    def __init__(self, calibration: Calibration) -> None:
        channels, self._moment = calibration.gains.size, float(np.linalg.norm(calibration.epm_moment))
        magnets = [*calibration.epm_position, *calibration.epm_moment]
        self._initial = np.array([*magnets, calibration.clock_offset, calibration.capsule_moment, *[0.0] * channels])
        moment_spreads = self._moment * np.array([EPM_MOMENT_SPREAD, ANGLE_SPREAD, ANGLE_SPREAD])
        others = [CLOCK_SPREAD, CAPSULE_MOMENT_SPREAD * calibration.capsule_moment]
        self._spreads = np.array([*[MOUNT_SPREAD] * 3, *moment_spreads, *others, *[GAIN_SPREAD] * channels])
        self._learned = RIG_CONSTANTS + (channels if channels <= MAX_GAINS else 0)
        self.reset()

    def reset(self) -> None:
        self.values, self.variances = self._initial.copy(), self._spreads**2
        self._covariance = np.diag(self.variances[:RIG_CONSTANTS])
        self._information = np.diag(1.0 / self.variances[: self._learned])
        self._gradient = np.zeros(self._learned)
        self._frames = 0

    def set_prior(self, problem: Problem, joint_error: float) -> None:
        """For a frame in which the arm's angles are known to `joint_error`."""
        _set_prior(problem.rig_information, self._covariance, self._moment, joint_error)

    def learn(self, problem: Problem, unknowns: Array, weights: Array, joint_error: float) -> None:
        """From a fitted frame. `weights` leave out the gains' uncertainty, which is being solved for here."""
        _accumulate(problem, unknowns, weights, self._moment, joint_error, self._information, self._gradient)
        self._frames += 1
        if self._frames % REFRESH_EVERY == 1:
            self._covariance = _refresh(
                self._information, self._gradient, self._initial, self._spreads, self.values, self.variances
            )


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
        channel = i - RIG_CONSTANTS
        reading = problem.background[channel] + problem.signal[channel]
        weighted = reading * faded[channel] ** 2
        gradient[i] += weighted * slopes[UNKNOWNS, channel]
        information[i, i] += weighted * reading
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
        for j in range(i + 1):
            information[i, j] -= row_product(coupling, i, coupling, j, fleeting)


@kernel
def _refresh(
    information: Array, gradient: Array, initial: Array, spreads: Array, values: Array, variances: Array
) -> Array:
    """Moves the values to the optimum, and returns the covariance of the rig's constants."""
    count, forgotten = len(gradient), REFRESH_EVERY / MEMORY
    factor = information.copy()
    factorize(factor)
    solve(factor, gradient)
    covariance = inverse_block(factor, count)
    information *= 1.0 - forgotten
    for i in range(count):
        values[i] += gradient[i]
        variances[i] = covariance[i, i]
        information[i, i] += forgotten / spreads[i] ** 2
        gradient[i] = forgotten / spreads[i] ** 2 * (initial[i] - values[i])
    return covariance[:RIG_CONSTANTS, :RIG_CONSTANTS].copy()
