"""What the backend of torch.compile follows, and what it leaves to PyTorch."""

import subprocess
import sys
from pathlib import Path

import pytest
import tomllib
import torch
from torch import nn
from torch.testing import assert_close

import ingot.torch

STRICT = {"fallback": False}


def test_weights_of_other_instances_and_later_ones(runs):
    models, x = [nn.Sequential(nn.Linear(3, 3)).eval() for _ in range(2)], torch.randn(2, 3)
    compiled = torch.compile(lambda model, x: model(x), backend="ingot", options=STRICT)
    for model in models * 2:
        assert_close(compiled(model, x), model(x))
    assert len(set(runs)) == 2
    models[0].load_state_dict(models[1].state_dict())
    assert_close(compiled(models[0], x), models[1](x))


def test_graph_break_and_changing_numbers(runs):
    def function(x, count, scale):
        y = x.sin() * scale + count
        return y.cos() * x.shape[0] if y.sum() > 0 else y.exp()

    compiled = torch.compile(function, backend="ingot", options=STRICT)
    for args in [(torch.ones(2), 2, 0.5), (torch.ones(3), -4, 1.5), (torch.ones(4), 5, 2.5)]:
        assert_close(compiled(*args), function(*args))
    assert len(runs) == 6


def test_training_stays_in_pytorch(runs, caplog):
    model, x = nn.Sequential(nn.Linear(3, 1)), torch.ones(2, 3)
    compiled = torch.compile(model, backend="ingot")
    with torch.enable_grad():
        compiled(x).sum().backward()
    assert model[0].weight.grad.tolist() == [[2, 2, 2]]
    assert "need gradients" in caplog.text
    assert not runs
    assert_close(compiled(x), model(x))
    assert len(runs) == 1


def test_running_statistics_are_updated(runs, caplog):
    model = nn.Sequential(nn.BatchNorm1d(1, momentum=1))
    torch.compile(model, backend="ingot")(torch.tensor([[1.0], [3.0]]))
    assert model[0].running_mean.item() == 2
    assert "in place" in caplog.text
    assert not runs


def write_through_a_view(x):
    whole = x + 1
    part = whole[:2]
    torch._dynamo.graph_break()
    part.zero_()
    return whole


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: x.add_(1) * 2, "changes an input in place"),
        (lambda x: x[1:], "view of an argument"),
        (write_through_a_view, "views of one tensor"),
        (lambda x: x + torch.randn(4), "random numbers"),
        (lambda x: torch.special.bessel_j0(x), "cannot export"),
    ],
)
def test_fallback(function, message, caplog):
    def outcome(function):
        torch.manual_seed(1)
        x = torch.arange(4.0)
        return function(x), x

    assert_close(outcome(torch.compile(function, backend="ingot")), outcome(function))
    assert message in caplog.text
    torch.compiler.reset()
    with pytest.raises(ingot.UnsupportedError, match=message):
        outcome(torch.compile(function, backend="ingot", options=STRICT))


def test_switching_gradients_lasts():
    def function(x):
        torch.set_grad_enabled(True)
        return x + 1

    torch.compile(function, backend="ingot")(torch.ones(2))
    assert torch.is_grad_enabled()


def test_entry_point_needs_no_import(tmp_path):
    project = tomllib.loads((Path(__file__).parents[3] / "pyproject.toml").read_text())["project"]
    target = project["entry-points"]["torch_dynamo_backends"]["ingot"]
    installed = tmp_path / "ingot_rt-0.dist-info"
    installed.mkdir()
    (installed / "METADATA").write_text("Name: ingot-rt\nVersion: 0\n")
    (installed / "entry_points.txt").write_text(f"[torch_dynamo_backends]\ningot = {target}\n")
    script = """
import sys, ingot
assert "torch" not in sys.modules
import torch
double = torch.compile(lambda x: x * 2, backend="ingot", options={"fallback": False})
assert double(torch.ones(2)).tolist() == [2, 2]
assert ingot.torch.compile
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
