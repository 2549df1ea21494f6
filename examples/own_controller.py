"""Fly a feedback law of your own: this one is a PD law that also cancels the estimated disturbance.

python examples/own_controller.py OUT
"""

import sys

import numpy as np
from numpy.typing import ArrayLike, NDArray

import capsule_nav


class CancellingPd:
    stiffness = np.array([50.0, 50.0, 120.0])  # 1/s², in x, y and z
    damping = np.array([12.0, 12.0, 20.0])  # 1/s

    def correction(self, errors: NDArray[np.float64], free: bool) -> ArrayLike:
        position, velocity, _, disturbance = errors.T
        return -(self.stiffness * position + self.damping * velocity + disturbance)


def main(out: str) -> None:
    stomach = capsule_nav.generate_stomach(1)
    run = capsule_nav.scan(stomach, out, controller=CancellingPd(), planner="policy", perception=False)
    print(f"{run.status}: {1e3 * run.summary['tracking_mse'] ** 0.5:.2f} mm RMS from the reference")


if __name__ == "__main__":
    main(*sys.argv[1:])
