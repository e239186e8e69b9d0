"""What ingot.torch.compile keeps, follows and refuses."""

import copy
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from torch import nn
from torch.testing import assert_close

import ingot
import ingot.torch


class Lambda(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function
        self.register_buffer("total", torch.zeros(3))
        self.eval()

    def forward(self, *args, **kwargs):
        return self.function(self, *args, **kwargs)


def test_nested_arguments_and_results():
    def function(self, pair, *, extra, scale):
        total = (pair[0] + pair[1]) * scale
        return {"sum": total, "more": [None, "text", total, extra["x"], total.shape[0]]}

    def call(module, rows, scale):
        x = torch.arange(rows * 3.0).reshape(3, rows).T
        return module([x, x + 1], extra={"x": x > 2}, scale=scale)

    model, x = Lambda(function), torch.ones(2, 3)
    compiled = ingot.torch.compile(
        model,
        ([x, x],),
        {"extra": {"x": x > 0}, "scale": 2},
        dynamic_shapes=([{0: "n"}, {0: "n"}], {"x": {-2: "n"}}, None),
    )
    for rows, scale, builds in [(4, 2, 1), (5, 2, 1), (5, 3, 2)]:
        found, expected = call(compiled, rows, scale), call(model, rows, scale)
        assert found["more"].pop(1) == expected["more"].pop(1)
        assert_close(found, expected)
        assert found["sum"] is found["more"][1]
        assert compiled.builds == builds


@pytest.mark.parametrize("dynamic_shapes", [None, ({0: "batch"},)])
def test_example_batch_of_one(dynamic_shapes):
    model = Lambda(lambda self, x: (x + 1).squeeze())
    compiled = ingot.torch.compile(model, torch.ones(1, 3), dynamic_shapes=dynamic_shapes)
    for batch in (1, 5, 2, 7, 1):
        x = torch.randn(batch, 3)
        assert_close(compiled(x), model(x))
    assert compiled.builds == 2


def test_branch_on_a_dynamic_size():
    model = Lambda(lambda self, x: x + 1 if x.shape[0] % 2 else x * 3 if x.shape[0] > 4 else -x)
    compiled = ingot.torch.compile(model, torch.ones(3), dynamic_shapes=({0: "n"},))
    for size in (3, 2, 6, 5, 4, 8, 7):
        x = torch.randn(size)
        assert_close(compiled(x), model(x))
    assert compiled.builds == 3


CHANGES = {
    "one element": lambda model: model[0].weight[1, 2].add_(1),
    "through data": lambda model: model[0].weight.data.mul_(2),
    "new data": lambda model: setattr(model[0].bias, "data", torch.ones(40)),
    "new parameter": lambda model: setattr(model[0], "bias", nn.Parameter(torch.zeros(40))),
    "attribute": lambda model: setattr(model[1], "negative_slope", 0.5),
    "submodule": lambda model: model.__setitem__(1, nn.Tanh().eval()),
    "hook": lambda model: model[0].register_forward_hook(lambda module, args, y: -y),
}


def test_changes_are_followed():
    model, x = nn.Sequential(nn.Linear(30, 40), nn.LeakyReLU()).eval(), torch.randn(2, 30)
    compiled = ingot.torch.compile(model, x, optimization_level=0)
    for name, change in CHANGES.items():
        before = compiled(x)
        change(model)
        assert not torch.allclose(model(x), before), name
        assert_close(compiled(x), model(x), msg=name)
    assert compiled.builds == 1 + len(CHANGES)
    model[0].weight.data[0, 1] = 9
    compiled.refresh()
    assert_close(compiled(x), model(x))


def test_training_and_gradients_are_refused():
    model, x = nn.Sequential(nn.Linear(3, 3), nn.Dropout()), torch.ones(2, 3)
    with pytest.raises(ingot.ArgumentError, match="the module is in training mode"):
        ingot.torch.compile(model, x)
    compiled = ingot.torch.compile(model.eval(), x)
    with torch.enable_grad(), pytest.raises(ingot.UnsupportedError, match="requires a gradient"):
        compiled(x.clone().requires_grad_())
    with torch.autocast("cpu"), pytest.raises(ingot.UnsupportedError, match="autocast"):
        compiled(x)
    model[1].train()
    with pytest.raises(ingot.ArgumentError, match="submodule '1' is in training mode"):
        compiled(x)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda self, x: x.add_(1) * 2, "changes an input in place"),
        (lambda self, x: self.total.add_(x) * 2, "changes 'total' in place"),
        (lambda self, x: x + torch.rand_like(x), "random numbers"),
        (lambda self, x: nn.functional.dropout(x), "random numbers"),
        (lambda self, x: x if x.sum() > 0 else -x, "cannot export.*data-dependent"),
        (lambda self, x: (x + 1, object()), "result holds a object"),
        (lambda self, x: torch.complex(x, x), "expected .*complex64"),
    ],
)
def test_refused_modules(function, message):
    model, x = Lambda(function), torch.ones(3)
    with pytest.raises(ingot.UnsupportedError, match=message):
        ingot.torch.compile(model, x)
    assert x.tolist() == [1, 1, 1]
    assert model.total.tolist() == [0, 0, 0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"fp61": True}, "'fp61' is not an option"),
        ({"opt_shapes": {}}, "opt_shapes does not apply"),
        ({"dynamic_shapes": {"x": {0: "n"}}}, r"expected items for \['input'\]"),
        ({"dynamic_shapes": ({2: "n"},)}, r"for input, of \[2, 3\]"),
    ],
)
def test_wrong_options(options, message):
    with pytest.raises(ingot.ArgumentError, match=message):
        ingot.torch.compile(nn.ReLU().eval(), torch.ones(2, 3), **options)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_tensors_are_shared(dtype, monkeypatch):
    model, x = nn.Linear(8, 4).to(dtype).eval(), torch.randn(2, 8).to(dtype)
    compiled = ingot.torch.compile(model, x, threads=1)
    assert compiled.engines[0].threads == 1
    run, arrays = ingot.Engine.run, []

    def watched(engine, inputs):
        arrays.extend([*inputs.values(), *run(engine, inputs)])
        return arrays[1:]

    monkeypatch.setattr(ingot.Engine, "run", watched)
    y = compiled(x)
    assert_close(y, model(x))
    assert [array.ctypes.data for array in arrays] == [x.data_ptr(), y.data_ptr()]


def test_inference_mode_copies_and_threads():
    with torch.inference_mode():
        model, x = nn.Linear(3, 2).eval(), torch.randn(2, 3)
        compiled = ingot.torch.compile(model, x)
        for other in (copy.deepcopy(compiled), pickle.loads(pickle.dumps(compiled))):
            assert_close(other(x), model(x))
        batches = [torch.randn(size, 3) for size in range(2, 10)]
        with ThreadPoolExecutor(4) as pool:
            assert_close(list(pool.map(compiled, batches)), list(map(model, batches)))
    assert compiled.builds == 2


class OnlyDLPack:
    def __init__(self, tensor):
        self.__dlpack__ = tensor.__dlpack__
        self.__dlpack_device__ = tensor.__dlpack_device__


@pytest.mark.parametrize("wrap", [OnlyDLPack, torch.as_tensor])
def test_engine_takes_a_tensor(wrap):
    model, x = nn.Linear(3, 2).eval(), torch.randn(3, 3)
    (engine,) = ingot.torch.compile(model, x).engines
    for tensor in (x, x.T):
        assert_close(torch.from_numpy(*engine.run({"input": wrap(tensor)})), model(tensor))
    assert ingot._bridge.dense(wrap(x), np.dtype("float32"), "input").ctypes.data == x.data_ptr()
