"""ingot.tensorflow.convert against Keras and TensorFlow."""

import runpy
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers

import ingot
from ingot.tensorflow import convert


@pytest.fixture(autouse=True)
def seeded():
    keras.utils.set_random_seed(0)


def noise(*shape):
    return np.random.standard_normal(shape).astype(np.float32)


def assert_close(found, expected):
    tf.nest.assert_same_structure(found, expected)
    for ours, theirs in zip(tf.nest.flatten(found), tf.nest.flatten(expected), strict=True):
        assert tf.is_tensor(ours)
        np.testing.assert_allclose(ours.numpy(), theirs.numpy(), rtol=1e-4, atol=1e-5, strict=True)


def cnn():
    model = keras.Sequential(
        [
            keras.Input((16, 16, 3)),
            layers.Conv2D(8, 3, padding="same"),
            layers.BatchNormalization(momentum=0.5),
            layers.ReLU(),
            layers.MaxPooling2D(),
            layers.SeparableConv2D(12, 3, strides=2, activation="gelu"),
            layers.Flatten(),
            layers.Dropout(0.5),
            layers.Dense(5, activation="softmax"),
        ]
    )
    model(noise(4, 16, 16, 3), training=True)  # Moves the running statistics off 0 and 1.
    return model


def test_cnn(monkeypatch):
    model = cnn()
    fast = convert(model, threads=1)
    assert fast.engine.threads == 1
    for batch in (1, 5, 2):
        images = noise(batch, 16, 16, 3)
        assert_close(fast(images), model(images))
    assert_close(fast(inputs=tf.constant(images), training=False), model(images))
    assert_close(fast(images.astype(np.float64)), model(images))
    monkeypatch.setattr(fast.engine, "run", lambda inputs: [np.float32(7)])
    assert fast(images) == 7  # The answer is the engine's.


def test_lstm():
    x = keras.Input((None, 6))
    sequence = layers.Bidirectional(layers.LSTM(8, return_sequences=True))(x)
    model = keras.Model(x, layers.LSTM(4, return_state=True)(sequence))
    fast = convert(model)
    for batch, steps in [(1, 4), (5, 9), (2, 1)]:
        values = noise(batch, steps, 6)
        assert_close(fast(values), model(values))


def test_lstm_with_masked_padding():
    embedding = layers.Embedding(20, 4, mask_zero=True)
    model = keras.Sequential([keras.Input((None,), dtype="int32"), embedding, layers.LSTM(5)])
    tokens = np.array([[3, 7, 0, 0], [1, 2, 19, 4], [5, 0, 0, 0]])
    assert_close(convert(model)(tokens), model(tokens))


def test_sequential_built_by_a_call():
    model, x = keras.Sequential([layers.Dense(2)]), noise(5, 3)
    model(x[:2])
    assert_close(convert(model)(x), model(x))


def two_inputs(nest):
    right, left = keras.Input((3,), name="right"), keras.Input((3,), name="left")
    difference = layers.Dense(3)(right) - left
    return keras.Model(nest(right, left), {"z": difference, "a": layers.Dense(2)(left)})


def test_lists_and_dicts():
    x, y = noise(4, 3), noise(4, 3)
    model = two_inputs(lambda right, left: [right, left])
    fast = convert(model)
    assert_close(fast([x, y]), model([x, y]))
    assert_close(fast({"left": y, "right": x}), model([x, y]))
    model = two_inputs(lambda right, left: {"right": right, "left": left})
    assert_close(convert(model)({"right": x, "left": y}), model({"right": x, "left": y}))


def test_saved_model(tmp_path):
    model = cnn()
    model.export(tmp_path, verbose=False)
    fast = convert(tmp_path)
    (name,) = fast.specs
    for batch in (1, 3):
        images = noise(batch, 16, 16, 3)
        assert_close(fast(**{name: images}), {"output_0": model(images)})
    with pytest.raises(ingot.ArgumentError, match="no signature 'other'.*serving_default"):
        convert(tmp_path, signature="other")


def test_saved_model_with_named_inputs_and_outputs(tmp_path):
    two_inputs(lambda right, left: [right, left]).export(tmp_path, verbose=False)
    loaded = tf.saved_model.load(tmp_path)
    given = {"right": tf.constant(noise(2, 3)), "left": tf.constant(noise(2, 3))}
    assert_close(convert(str(tmp_path))(**given), loaded.signatures["serving_default"](**given))


class Scaled(keras.Model):
    def __init__(self):
        super().__init__()
        self.dense = layers.Dense(2)

    def call(self, x, scale):
        return self.dense(x) * scale


def test_subclass():
    model, x, scale = Scaled(), noise(4, 3), noise(2)
    expected = model(x, scale=scale)
    with pytest.raises(ingot.ArgumentError, match="input_signature is None"):
        convert(model)
    fast = convert(model, [tf.TensorSpec((None, 3)), tf.TensorSpec((2,))])
    assert_close(fast(x, scale=scale), expected)


def test_function_with_an_unused_input_and_repeated_outputs():
    @tf.function(input_signature=[tf.TensorSpec((None,))] * 3)
    def function(a, unused, b):
        return a - b, [a, a]

    a, b = noise(3), noise(3)
    assert_close(convert(function)(a, b=b, unused=noise(1)), function(a, a, b))


def test_refused_models(tmp_path):
    stateful = keras.Sequential([keras.Input(batch_shape=(1, 2, 3)), layers.LSTM(2, stateful=True)])
    with pytest.raises(ingot.UnsupportedError, match="changes a variable"):
        convert(stateful)
    total = tf.Variable(0.0)
    with pytest.raises(ingot.UnsupportedError, match="changes a variable"):
        convert(tf.function(lambda x: total.assign_add(x)), [tf.TensorSpec(())])
    with pytest.raises(ingot.UnsupportedError, match="random numbers"):
        convert(tf.function(lambda x: x + tf.random.normal([2])), [tf.TensorSpec((2,))])
    with pytest.raises(ingot.Error, match="Cholesky"):
        convert(tf.function(lambda x: tf.linalg.cholesky(x)), [tf.TensorSpec((2, 2))])
    with pytest.raises(ingot.FileError, match="saved_model.pb"):
        convert(tmp_path)
    with pytest.raises(ingot.ArgumentError, match="expected a Keras model"):
        convert(len)


def test_refused_calls():
    fast, x = convert(two_inputs(lambda right, left: [right, left])), noise(2, 3)
    for args, kwargs, message in [
        ([[x]], {}, "inputs is a list of 1, expected a list of 2"),
        ([[x, x.T]], {}, r"inputs\[1\] has the shape \(3, 2\), expected \(None, 3\)"),
        ([[x, x * 1j]], {}, "complex64, expected float32"),
        ([[x, x]], {"training": True}, "only runs inference"),
        ([[x, x]], {"mask": x}, "unexpected keyword argument 'mask'"),
    ]:
        with pytest.raises(ingot.ArgumentError, match=message):
            fast(*args, **kwargs)


def test_example(capsys):
    runpy.run_path(str(Path(__file__).parents[3] / "examples" / "from_keras.py"))
    assert capsys.readouterr().out.count("matches") == 2
