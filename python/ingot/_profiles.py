"""The shapes that an engine is tuned for."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._arguments import Shapes, encode_shapes
from ._errors import ArgumentError

Given = Shapes | Sequence[Shapes] | None
Profile = dict[str, tuple[list[int], ...]]
_ROLES = ("min_shapes", "opt_shapes", "max_shapes")


def encode(*roles: Any) -> list[list[tuple[str, int, NDArray[np.int64]]]]:
    """Lists each profile's (input, role, shape). One dict for a role serves all profiles."""
    counts = {len(given) for given in roles if _is_list(given)}
    if len(counts) > 1 or 0 in counts:
        found = " and ".join(map(str, sorted(counts)))
        raise ArgumentError(
            f"the lists of shapes have {found} items, expected one for each profile"
        )
    return [
        [
            (name, role, shape)
            for role, given in enumerate(roles)
            for name, shape in encode_shapes(
                _ROLES[role], given[profile] if _is_list(given) else given
            )
        ]
        for profile in range(max(counts, default=1))
    ]


def _is_list(given: Given) -> bool:
    """Of profiles, and not a bare shape."""
    return isinstance(given, Sequence) and all(isinstance(item, Mapping | None) for item in given)


def describe(engine: _native.Engine, inputs: list[str]) -> list[Profile]:
    def shapes(profile: int, index: int) -> tuple[list[int], ...]:
        found = (engine.profile_shape(profile, index, role) for role in range(len(_ROLES)))
        return tuple(shape for shape in found if shape is not None)

    return [
        {name: found for index, name in enumerate(inputs) if (found := shapes(profile, index))}
        for profile in range(engine.profile_count())
    ]
