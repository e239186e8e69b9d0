"""Runs a Keras model on ingot. Needs the `tensorflow` extra."""

import keras
import numpy as np

import ingot.tensorflow

model = keras.Sequential([keras.Input((None, 8)), keras.layers.LSTM(16), keras.layers.Dense(3)])
fast = ingot.tensorflow.convert(model)

for batch, steps in [(1, 20), (6, 5)]:
    series = np.random.default_rng(0).standard_normal((batch, steps, 8), np.float32)
    np.testing.assert_allclose(fast(series), model(series), atol=1e-5)
    print(f"ingot matches Keras on {batch} series of {steps} steps")
