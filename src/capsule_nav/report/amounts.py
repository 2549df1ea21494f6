"""Figures as a report shows them."""

import math

from capsule_nav.report.page import UNKNOWN, cell

DEGREES = math.degrees(1.0)


def amount(value: float | None, unit: str, scale: float = 1.0, missing: str = UNKNOWN) -> str:
    return missing if value is None else f"{cell(float(value * scale))} {unit}".replace(" °", "°").strip()


def percent(share: float | None) -> str:
    return UNKNOWN if share is None else f"{100 * share:.2f} %"
