"""The shapes that an engine is tuned for."""

import operator
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._errors import ArgumentError

Shapes = Mapping[str, Sequence[int]]
Given = Shapes | Sequence[Shapes] | None
Profile = dict[str, tuple[list[int], ...]]
_ROLES = 3


def encode(*roles: Given) -> list[list[tuple[str, int, NDArray[np.int64]]]]:
    """Lists each profile's (input, role, shape). One dict for a role serves all profiles."""
    counts = {len(given) for given in roles if isinstance(given, Sequence)}
    if len(counts) > 1 or 0 in counts:
        found = " and ".join(map(str, sorted(counts)))
        raise ArgumentError(
            f"the lists of shapes have {found} items, expected one for each profile"
        )
    return [
        [
            (name, role, np.array([operator.index(size) for size in shape], np.int64))
            for role, given in enumerate(roles)
            for name, shape in _of_profile(given, profile).items()
        ]
        for profile in range(max(counts, default=1))
    ]


def _of_profile(given: Given, profile: int) -> Shapes:
    return given[profile] if isinstance(given, Sequence) else given or {}


def describe(engine: _native.Engine, inputs: list[str]) -> list[Profile]:
    def shapes(profile: int, index: int) -> tuple[list[int], ...]:
        found = (engine.profile_shape(profile, index, role) for role in range(_ROLES))
        return tuple(shape for shape in found if shape is not None)

    return [
        {name: found for index, name in enumerate(inputs) if (found := shapes(profile, index))}
        for profile in range(engine.profile_count())
    ]
