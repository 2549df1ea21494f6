"""The capsule's position and heading from each frame of the array."""

from collections.abc import Iterator

from capsule_nav.localization.capsule_fit import EPM, STRENGTH, UNKNOWNS, Fit, fit_capsule, linearize
from capsule_nav.localization.cold_start import CONVINCING_MISFIT, MAX_MISFIT, search, starts_over
from capsule_nav.localization.frame_model import FrameModel
from capsule_nav.localization.pose_network import SHIPPED_NETWORK, PoseNetwork
from capsule_nav.magnetics.calibration import load_calibration
from capsule_nav.settings.rig import Rig
from capsule_nav.signals import ArmState, ArrayFrame, PoseFix
from capsule_nav.vectors import Array

MAX_POSITION_SPREAD = 0.01  # with no capsule, the fit explains the noise by a distant one, and this gives it away
FAULTY_SHARE = 0.3  # of the misfit; a single sensor that causes more is left out
MAX_FAULTY = 3
RELEARN_AFTER = 30  # frames without a fix, after which the rig itself may have changed


class PoseTracker:
    """Give it every arm reading and every frame, each in order of time."""

    def __init__(self, rig: Rig) -> None:
        calibration = load_calibration(rig)
        self._model = FrameModel(rig, calibration)
        self._full_scale = rig.array.full_scale
        self._network = PoseNetwork(rig.array.network or SHIPPED_NETWORK, calibration)
        self._spread_starts = starts_over(calibration)
        self._last: Array | None = None
        self._misses = 0

    def add_arm(self, state: ArmState) -> None:
        self._model.add_arm(state)

    def locate(self, frame: ArrayFrame) -> PoseFix | None:
        """The pose at the sensors' mean sample time, on the arm's clock. None when the frame shows no capsule."""
        model = self._model
        if not model.prepare(frame):
            return None
        fit = self._fit()
        if not (fit.misfit < MAX_MISFIT and fit.spread < MAX_POSITION_SPREAD):
            self._misses += 1
            if self._misses == RELEARN_AFTER:
                model.errors.reset()
            return None
        self._last, self._misses = fit.unknowns.copy(), 0
        model.learn(fit.unknowns)
        return PoseFix(model.time, fit.unknowns[:3], fit.unknowns[3:6], fit.covariance)

    def _fit(self) -> Fit:
        problem, moment = self._model.problem, self._model.errors.values[STRENGTH - EPM]
        if self._last is not None and self._misses == 0:
            fit = self._without_faulty(
                fit_capsule(problem, moment, self._full_scale, self._last[:6]), moment, self._last
            )
            if fit.misfit < MAX_MISFIT:
                return fit
        fit = search(problem, moment, self._full_scale, self._starts())
        return self._without_faulty(fit, moment, fit.unknowns)

    def _starts(self) -> Iterator[Array]:
        if self._last is not None:
            yield self._last[:6]
        if self._network.suits_layout:
            yield self._network.guess(self._model.problem)
        yield from self._spread_starts

    def _without_faulty(self, fit: Fit, moment: float, fallback: Array) -> Fit:
        """Fits again without the sensors that spoil a fit. They get a new chance in the next frame."""
        problem = self._model.problem
        for _ in range(MAX_FAULTY):
            if fit.misfit < CONVINCING_MISFIT:
                break
            # A wild sensor can drag the fit anywhere, and then stands out only against the fallback.
            trusted = fit.unknowns if fit.misfit < MAX_MISFIT else fallback
            linearize(problem, moment, self._full_scale, trusted)
            costs = ((problem.slopes[UNKNOWNS] * problem.faded_weights) ** 2).reshape(-1, 3).sum(axis=1)
            worst = costs.argmax()
            if not costs[worst] > FAULTY_SHARE * costs.sum():
                break
            problem.weights[3 * worst : 3 * worst + 3] = 0.0
            fit = fit_capsule(problem, moment, self._full_scale, trusted[:6])
        return fit
