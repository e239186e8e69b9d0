"""A quick run of the generator in tests/fuzz."""

import pytest
from random_graphs import disagreements


@pytest.mark.parametrize("first", range(0, 600, 100))
def test_random_graphs_agree(first):
    problems = {seed: list(disagreements(seed)) for seed in range(first, first + 100)}
    assert {seed: found for seed, found in problems.items() if found} == {}
