"""Real architectures, through both routes, against eager PyTorch."""

import runpy
from pathlib import Path

import pytest
import torch
import torchvision
import transformers
from torch import nn

import ingot.torch

BATCHES = (2, 5, 3, 1, 8, 1, 4)
STRICT = {"optimization_level": 0, "fallback": False}


def resnet():
    block = torchvision.models.resnet.BasicBlock
    model = torchvision.models.ResNet(block, [1, 1, 1, 1], num_classes=10)
    model(torch.randn(8, 3, 32, 32))  # Moves the running statistics off 0 and 1.
    return model.eval(), lambda batch: {"x": torch.randn(batch, 3, 32, 32)}


def bert():
    config = transformers.BertConfig(
        vocab_size=100,
        hidden_size=32,
        num_hidden_layers=2,
        num_attention_heads=4,
        intermediate_size=64,
        initializer_range=0.2,
    )

    def inputs(batch):
        length = 9 + batch
        mask = torch.ones(batch, length, dtype=torch.int64)
        mask[-1, -3:] = 0
        ids = torch.randint(100, (batch, length))
        return {"input_ids": ids, "attention_mask": mask, "output_hidden_states": True}

    return transformers.BertModel(config).eval(), inputs


def check_batches(model, compiled, inputs, runs, arithmetic_of):
    for batch in BATCHES:
        given = inputs(batch)
        expected = model(**given)  # First, since BERT adds hooks to itself on its first call.
        found = compiled(**given)
        assert type(found) is type(expected)
        torch.testing.assert_close(found, expected, rtol=1e-4, atol=1e-5)
    assert len(runs) == len(BATCHES)
    assert arithmetic_of(model, **given)
    assert not arithmetic_of(compiled, **given)


@pytest.mark.parametrize(
    ("make", "dynamic_shapes"),
    [
        (resnet, {"x": {0: torch.export.Dim("batch")}}),
        (bert, {"input_ids": ["batch", "length"], "attention_mask": ["batch", "length"]}),
    ],
    ids=["resnet", "bert"],
)
def test_compile(make, dynamic_shapes, runs, arithmetic_of):
    model, inputs = make()
    compiled = ingot.torch.compile(
        model, inputs(2), dynamic_shapes=dynamic_shapes, optimization_level=0
    )
    check_batches(model, compiled, inputs, runs, arithmetic_of)
    assert compiled.builds == 2  # for a batch of 1, and for all others


@pytest.mark.parametrize("make", [resnet, bert])
def test_backend(make, runs, arithmetic_of):
    model, inputs = make()
    compiled = torch.compile(model, backend="ingot", options=STRICT)
    check_batches(model, compiled, inputs, runs, arithmetic_of)
    assert len(set(runs)) == 3  # PyTorch first compiles for the first size alone.
    assert all(len(engine.inputs) <= 2 for engine in runs)  # The weights are constants.


def test_transformer_layer():
    model, x = nn.TransformerEncoderLayer(16, 2, 32, batch_first=True).eval(), torch.randn(2, 5, 16)
    torch.testing.assert_close(ingot.torch.compile(model, x)(x), model(x))
    assert torch.backends.mha.get_fastpath_enabled()
    with pytest.raises(ingot.UnsupportedError, match="set_fastpath_enabled"):
        torch.compile(model, backend="ingot", options=STRICT)(x)


def test_transformer_layer_with_every_size_and_number_symbolic(runs, request):
    torch.backends.mha.set_fastpath_enabled(False)
    request.addfinalizer(lambda: torch.backends.mha.set_fastpath_enabled(True))
    model = nn.TransformerEncoderLayer(16, 2, 32, batch_first=True).eval()
    compiled = torch.compile(model, backend="ingot", dynamic=True, options=STRICT)
    for shape in [(3, 5, 16), (4, 7, 16)]:
        x = torch.randn(shape)
        torch.testing.assert_close(compiled(x), model(x))
    assert len(set(runs)) == 1


def test_lstm():
    model = nn.LSTM(4, 6, batch_first=True).eval()
    compiled = ingot.torch.compile(model, torch.randn(2, 5, 4), dynamic_shapes=[["batch", "time"]])
    for shape in [(2, 5, 4), (3, 7, 4), (4, 3, 4)]:
        x = torch.randn(shape)
        torch.testing.assert_close(compiled(x), model(x))
    assert compiled.builds == 1


def test_example(runs, capsys):
    runpy.run_path(str(Path(__file__).parents[3] / "examples" / "from_pytorch.py"))
    assert capsys.readouterr().out.count("matches") == len(runs) == 3
