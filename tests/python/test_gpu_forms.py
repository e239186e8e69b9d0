"""The simulator against the recordings of real cards in tests/gpu/recorded."""

import forms
import numpy as np
import pytest
from conftest import BUILD


@pytest.mark.parametrize("recording", sorted(forms.HERE.glob("recorded/*.npz")), ids=str)
def test_the_simulator_agrees_with_a_recorded_card(recording):
    assert not forms.compare_with_recording(BUILD, recording)


def test_every_form_runs_and_a_wrong_bit_is_found(tmp_path):
    results = forms.simulate(BUILD, 80)
    product = forms.Form(50, "integers", "mul.lo.u32 r0, a0, a1")
    a = forms.operands(product)
    np.testing.assert_array_equal(results[product.ptx][:, 0], a[:, 0] * a[:, 1])
    results[product.ptx][5, 0] ^= 1
    forms.save(tmp_path / "card.npz", 80, results)
    (difference,) = forms.compare_with_recording(BUILD, tmp_path / "card.npz")
    assert product.ptx in difference
    assert "thread 5" in difference
