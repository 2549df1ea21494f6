"""Calling a kernel in every tick, where working out its arguments' types would take longer than its work."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numba


def bound(kernel: Any, first: tuple[object, ...], *examples: object) -> Callable[..., Any]:
    """The kernel with its first arguments given. The rest must have the types of the examples: nothing checks them."""
    return partial(kernel.compile(tuple(map(numba.typeof, (*first, *examples)))), *first)
