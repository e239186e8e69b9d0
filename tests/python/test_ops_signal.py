"""Fourier transforms, and the operators that draw random numbers."""

import math

import numpy as np
import pytest
from one_node import gives, is_refused, matches_onnx, model_of, result
from support import build, model, random, run

SIGNAL = random(1, 8, 1)


def parts(z):
    return np.stack([z.real, z.imag], -1)


@pytest.mark.parametrize("length", [1, 2, 3, 8, 15, 400, 10007])
def test_dft_of_any_length(length):
    x = random(length, 2, 2, dtype=np.float64)
    z = x[..., 0] + 1j * x[..., 1]
    gives(parts(np.fft.fft(z, axis=0)), "DFT", x, None, 0)
    gives(parts(np.fft.ifft(z, axis=0)), "DFT", x, None, 0, inverse=1)
    gives(parts(np.fft.rfft(z.real, axis=0)), "DFT", x[..., :1], None, 0, onesided=1)


@pytest.mark.parametrize("length", [1, 4, 7, 20])
def test_dft_crops_or_pads(length):
    x = random(3, 6, 2, dtype=np.float64)
    z = x[..., 0] + 1j * x[..., 1]
    gives(parts(np.fft.fft(z, length)), "DFT", x, length)
    gives(np.fft.irfft(z, length)[..., None], "DFT", x, length, inverse=1, onesided=1)


def test_stft():
    matches_onnx("STFT", random(2, 50, 2), 7, random(12), onesided=0)
    matches_onnx("STFT", random(2, 50, 1), 50)
    x = random(2, 50)
    gives(result("STFT", x[..., None], 3, None, 10), "STFT", x, 3, None, 10)


def test_windows_and_filter_banks():
    gives(np.hanning(9), "HannWindow", 9, periodic=0, output_datatype=11)
    gives(np.blackman(9)[:-1], "BlackmanWindow", 8, output_datatype=11)
    gives(np.float32([1]), "HammingWindow", 1, periodic=0)
    matches_onnx("MelWeightMatrix", 40, 400, 16000, np.float32(20), np.float32(8000))


def test_distributions():
    normal = result("RandomNormal", shape=[20000], mean=3.0, scale=2.0, seed=1.0)
    assert (normal.mean(), normal.std()) == pytest.approx((3, 2), abs=0.05)
    uniform = result("RandomUniformLike", normal.astype(np.float16), seed=2.0)
    assert 0 <= uniform.min() < uniform.max() < 1
    assert uniform.mean(dtype=float) == pytest.approx(0.5, abs=0.01)
    coins = result("Bernoulli", np.tile([0, 0.25, 1], (5000, 1)), seed=3.0)
    assert list(coins.mean(0)) == [0, pytest.approx(0.25, abs=0.02), 1]
    logits = [[-math.inf, 1000, 1000 + math.log(3), -math.inf]]
    counts = np.bincount(result("Multinomial", logits, sample_size=8000, seed=4.0)[0], minlength=4)
    assert list(counts) == [0, pytest.approx(2000, abs=150), pytest.approx(6000, abs=150), 0]


def test_only_a_seed_repeats_the_numbers():
    draw = "RandomNormal<shape = [16]>()"
    engine = build(model(f"g () => (float[16] a, float[16] b) {{ a = {draw} b = {draw} }}"))
    assert len({array.tobytes() for _ in range(2) for array in engine.run({})}) == 4
    seeded = model_of("RandomNormal", shape=[16], seed=0.5)
    np.testing.assert_array_equal(run(*seeded), run(*seeded))
    engine = build(seeded[0])
    assert not np.array_equal(engine.run({}), engine.run({}))


def test_dropout_in_training():
    matches_onnx("Dropout", random(2000), np.float32(0.25), True, seed=7, outputs=2)


@pytest.mark.parametrize(
    ("message", "op", "inputs", "attributes"),
    [
        ("expected 1 or 2", "DFT", (random(4, 3),), {}),
        ("dft_length is 0", "DFT", (SIGNAL, 0), {}),
        ("axis is the last", "DFT", (SIGNAL, None, -1), {}),
        ("too short", "DFT", (SIGNAL[:, :0],), {}),
        ("needs a real one", "DFT", (random(4, 2),), {"onesided": 1}),
        ("frame_step is 0", "STFT", (SIGNAL, 0), {}),
        ("a frame has 9 samples", "STFT", (SIGNAL, 1, None, 9), {}),
        ("do not agree", "STFT", (SIGNAL, 1, random(3), 4), {}),
        ("size is -1", "HannWindow", (-1,), {}),
        ("rising range", "MelWeightMatrix", (4, 16, 100, 0.0, 4000.0), {}),
        ("rising range", "MelWeightMatrix", (4, 16, 0, 0.0, 4000.0), {}),
        ("negative", "RandomUniform", (), {"shape": [-1]}),
        ("needs the attribute 'dtype'", "RandomNormalLike", ([1],), {}),
        ("not a distribution", "Multinomial", ([[math.nan, 0]],), {}),
        ("not a distribution", "Multinomial", (random(1, 0),), {}),
        ("ratio is 1", "Dropout", (SIGNAL, 1.0, True), {}),
    ],
)
def test_bad_input_is_refused(message, op, inputs, attributes):
    is_refused(message, op, *inputs, **attributes)
