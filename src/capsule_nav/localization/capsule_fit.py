"""Gauss-Newton fit of a moving dipole to one frame, together with the errors of the field it is seen against."""

import math
from typing import NamedTuple

import numpy as np

from capsule_nav.jit import kernel
from capsule_nav.localization.cholesky import factorize, inverse_block, row_product, solve
from capsule_nav.localization.epm_field import EPM_PARAMETERS
from capsule_nav.magnetics.dipole import dipole_field, dipole_force
from capsule_nav.vectors import Array, add_scaled, clamp, dot, load, norm, row, scale, store, sub, unit

# The unknowns. From EPM on they are errors of the rig's constants: the EPM's parameters, then the capsule's moment.
POSITION, HEADING, VELOCITY, HEADING_RATE, EPM = 0, 3, 6, 9, 12
STRENGTH = EPM + EPM_PARAMETERS
UNKNOWNS = STRENGTH + 1
RIG_CONSTANTS = UNKNOWNS - EPM

# Sensors sample milliseconds apart, so a near capsule's speed shows within one frame. These are its priors.
SPEED_SPREAD, TURN_RATE_SPREAD = 0.08, 4.0
MAX_STEP = 0.025
MAX_ROUNDS = 30
SETTLED = 1.0  # a step that lowers χ² by less is within the noise, and the next would be far smaller
FADE_FROM, FADE_TO = 0.93, 0.99  # shares of full scale; a channel fades out so that the fix does not jump


class Problem(NamedTuple):
    """One frame, channel by channel, and the space to solve it in. Vectors are in the base frame."""

    positions: Array  # (sensors, 3)
    axes: Array  # (channels, 3) see Calibration.channel_axes
    lags: Array  # (sensors,) sample time less the time of the fix
    signal: Array  # (channels,) readings less the background
    background: Array  # (channels,) what each channel would read with no capsule
    weights: Array  # (channels,) inverse standard deviations; zero leaves a channel out
    rig_information: Array  # (RIG_CONSTANTS, RIG_CONSTANTS) inverse covariance of the rig's errors
    slopes: Array  # (UNKNOWNS + 1, channels) of the readings by each unknown; the last row is the residual
    faded_weights: Array  # (channels,)


def empty_problem(positions: Array, axes: Array) -> Problem:
    channels = len(axes)
    return Problem(
        positions,
        axes,
        lags=np.zeros(len(positions)),
        signal=np.zeros(channels),
        background=np.zeros(channels),
        weights=np.zeros(channels),
        rig_information=np.eye(RIG_CONSTANTS),
        slopes=np.zeros((UNKNOWNS + 1, channels)),
        faded_weights=np.zeros(channels),
    )


class Fit(NamedTuple):
    unknowns: Array
    covariance: Array  # (6, 6) of position, then heading
    misfit: float  # χ² per degree of freedom; infinite where the fit failed
    spread: float  # root-mean-square error expected of the position


@kernel
def fit_capsule(problem: Problem, moment: float, full_scale: float, start: Array) -> Fit:
    """From a position and a heading. A zero heading is found by the first step, in which the fit is linear."""
    unknowns = np.zeros(UNKNOWNS)
    unknowns[:6] = start
    normal, step = np.empty((UNKNOWNS, UNKNOWNS)), np.empty(UNKNOWNS)
    for attempt in range(MAX_ROUNDS):
        linearize(problem, moment, full_scale, unknowns)
        products = weighted_products(problem.slopes, problem.faded_weights)
        for i in range(UNKNOWNS):
            step[i] = products[UNKNOWNS, i]
            for j in range(i + 1):
                normal[i, j] = products[i, j]
        cost = products[UNKNOWNS, UNKNOWNS] + add_capsule_prior(unknowns, normal, step)
        for i in range(EPM, UNKNOWNS):
            for j in range(EPM, UNKNOWNS):
                information = problem.rig_information[i - EPM, j - EPM]
                normal[i, j] += information
                step[i] -= information * unknowns[j]
                cost += information * unknowns[i] * unknowns[j]
        gradient = step.copy()
        factorize(normal)
        solve(normal, step)
        gain = (gradient * step).sum()
        if not math.isfinite(gain):
            break
        share = min(1.0, MAX_STEP / norm(load(step, POSITION)))
        for i in range(UNKNOWNS):
            unknowns[i] += share * step[i]
        store(unknowns, HEADING, unit(load(unknowns, HEADING)))
        if attempt > 0 and gain < SETTLED * max(1.0, cost / len(problem.signal)):
            linearize(problem, moment, full_scale, unknowns)
            freedom = np.count_nonzero(problem.faded_weights) - 5
            misfit = (cost - gain) / freedom if freedom >= 7 else math.inf
            covariance = inverse_block(normal, 6) * max(1.0, misfit)
            # An error in the heading's direction also shortens it along the estimate, by half its square.
            heading = unknowns[HEADING:VELOCITY]
            covariance[3:, 3:] += np.outer(heading, heading) * np.trace(covariance[3:, 3:]) ** 2 / 2.0
            return Fit(unknowns, covariance, misfit, math.sqrt(np.trace(covariance[:3, :3])))
    return Fit(unknowns, np.eye(6), math.inf, math.inf)


@kernel
def weighted_products(rows: Array, weights: Array) -> Array:
    """The products of every two rows, each scaled by the weights."""
    weighted, products = np.empty_like(rows), np.empty((len(rows), len(rows)))
    for i in range(len(rows)):
        for channel in range(len(weights)):
            weighted[i, channel] = rows[i, channel] * weights[channel]
        for j in range(i + 1):
            products[i, j] = products[j, i] = row_product(weighted, i, weighted, j, len(weights))
    return products


@kernel
def add_capsule_prior(unknowns: Array, normal: Array, gradient: Array) -> float:
    """Adds what is known of any capsule to the normal equations, and returns its share of χ²."""
    cost = 0.0
    for i in range(3):
        # The first term keeps the system regular without a heading; the second keeps the heading's length.
        normal[POSITION + i, POSITION + i] += 1.0
        for j in range(3):
            normal[HEADING + i, HEADING + j] += 1e8 * unknowns[HEADING + i] * unknowns[HEADING + j]
        for index, spread in ((VELOCITY + i, SPEED_SPREAD), (HEADING_RATE + i, TURN_RATE_SPREAD)):
            normal[index, index] += spread**-2
            gradient[index] -= unknowns[index] * spread**-2
            cost += (unknowns[index] / spread) ** 2
    return cost


@kernel
def linearize(problem: Problem, moment: float, full_scale: float, unknowns: Array) -> None:
    """Fills the problem's slopes, residuals and faded weights."""
    positions, axes, lags, signal, background, weights, _, slopes, faded_weights = problem
    strength = moment + unknowns[STRENGTH]
    for sensor in range(len(positions)):
        lag = lags[sensor]
        offset = sub(row(positions, sensor), add_scaled(load(unknowns, POSITION), load(unknowns, VELOCITY), lag))
        heading = add_scaled(load(unknowns, HEADING), load(unknowns, HEADING_RATE), lag)
        for channel in range(3 * sensor, 3 * sensor + 3):
            axis = row(axes, channel)
            by_offset, by_moment = dipole_force(offset, scale(heading, strength), axis), dipole_field(offset, axis)
            for i in range(3):
                slopes[POSITION + i, channel] = -by_offset[i]
                slopes[VELOCITY + i, channel] = -by_offset[i] * lag
                slopes[HEADING + i, channel] = by_moment[i] * strength
                slopes[HEADING_RATE + i, channel] = by_moment[i] * strength * lag
            slopes[STRENGTH, channel] = dot(by_moment, heading)
            predicted = strength * slopes[STRENGTH, channel]
            for i in range(EPM, STRENGTH):
                predicted += slopes[i, channel] * unknowns[i]
            slopes[UNKNOWNS, channel] = signal[channel] - predicted
            level = abs(background[channel] + predicted) / full_scale
            faded_weights[channel] = weights[channel] * clamp((FADE_TO - level) / (FADE_TO - FADE_FROM), 0.0, 1.0)
