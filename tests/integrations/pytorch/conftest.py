"""Fixtures that start each test afresh, and that show who did the computing."""

import os

import pytest
import torch

import ingot

os.environ.update(HF_HUB_OFFLINE="1", HF_HUB_DISABLE_TELEMETRY="1")

ARITHMETIC = {"aten::convolution", "aten::linear", "aten::addmm", "aten::mm", "aten::layer_norm"}


@pytest.fixture(autouse=True)
def afresh():
    torch.manual_seed(0)
    torch.compiler.reset()
    with torch.no_grad():
        yield


@pytest.fixture
def runs(monkeypatch):
    """The engine of each run so far."""
    engines = []
    run = ingot.Engine.run

    def counted(engine, inputs):
        engines.append(engine)
        return run(engine, inputs)

    monkeypatch.setattr(ingot.Engine, "run", counted)
    return engines


@pytest.fixture
def arithmetic_of():
    """Makes a call, and gives the heavy operators that PyTorch itself ran."""

    def watch(function, *args, **kwargs):
        with torch.autograd.profiler.profile() as profile:
            function(*args, **kwargs)
        return {event.name for event in profile.function_events} & ARITHMETIC

    return watch
