"""Choosing a device and tactics, checking the result, and engine files that move between cards."""

import json
import logging
import os
import re
import subprocess
import sys

import numpy as np
import onnx
import pytest
from conftest import BUILD
from support import assert_close, build, model, random, run

import ingot

ONCE = ("--warmUp=0", "--duration=0", "--iterations=1")
UNTIMED = "--builderOptimizationLevel=0"
NO_GPU = {"CUDA_VISIBLE_DEVICES": ""}
NO_NVRTC = {"INGOT_NVRTC": "/nonexistent"}
WAVE = "g (float[N,4] a, float[N,4] b) => (float[N,4] y) { s = Sin(a) y = Add(s, b) }"


def product():
    return model(
        "g (float[48,64] x) => (float[48,64] y) { y = MatMul(x, w) }", {"w": random(64, 64)}
    )


def tactic_of_product(engine):
    return next(layer.tactic for layer in engine.layers if layer.type == "MatMul")


@pytest.fixture
def on(tmp_path):
    """Runs the command on a machine of its own, and returns all that it printed."""
    onnx.save(model(WAVE), tmp_path / "wave.onnx")

    def run_command(machine, *arguments, status=0):
        result = subprocess.run(
            [BUILD / "ingot", *arguments],
            cwd=tmp_path,
            env=os.environ
            | {"INGOT_CACHE_DIR": str(tmp_path / "cache"), "LD_PRELOAD": ""}
            | machine,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            check=False,
        )
        assert result.returncode == status, result.stdout
        return result.stdout

    return run_command


@pytest.fixture
def card(gpu):
    if gpu != "simulated":
        pytest.skip("needs cards of several kinds")
    return lambda version: {"INGOT_SIM_SM": str(version)}


# ---- Devices ----


def test_the_default_is_the_gpu():
    proto = model(WAVE)
    assert build(proto).device == build(proto, device="cuda:0").device == "cuda:0"
    assert build(proto, device="cpu").device == build(proto, reference=True).device == "cpu"
    with pytest.raises(ingot.UnsupportedError, match="there is no GPU 99"):
        build(proto, device=99)


@pytest.mark.parametrize(("machine", "missing"), [(NO_GPU, "GPU"), (NO_NVRTC, "libnvrtc")])
def test_what_is_missing_is_named(on, machine, missing):
    printed = on(machine, "--onnx=wave.onnx", UNTIMED, *ONCE)
    assert len(re.findall(f"Running on the CPU: .*{missing}", printed)) == 1
    assert re.search(rf"\[E\] .*{missing}", on(machine, "--onnx=wave.onnx", "--device=0", status=1))


FORKING = """
import os, sys, numpy as np, ingot
engine = ingot.build(sys.argv[1], device=0, optimization_level=0)
feeds = dict.fromkeys("ab", np.ones((512, 4), np.float32))
(expected,) = engine.run(feeds)
if not os.fork():
    try:
        engine.run(feeds)
    except ingot.UnsupportedError as error:
        print(error)
    del engine
    other = ingot.build(sys.argv[1], optimization_level=0)
    print(other.device, np.allclose(other.run(feeds)[0], expected), flush=True)
    os._exit(0)
print(os.wait()[1], np.array_equal(engine.run(feeds)[0], expected))
"""


def test_a_fork_is_told_that_it_has_lost_the_gpu(tmp_path):
    onnx.save(model(WAVE), tmp_path / "m")
    command = [sys.executable, "-B", "-c", FORKING, tmp_path / "m"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    refusal, *rest = result.stdout.splitlines()
    assert "CUDA does not work in the fork" in refusal
    assert rest == ["cpu True", "0 True"]
    assert "Running on the CPU: CUDA does not work in the fork" in result.stderr


def test_kernels_too_new_for_the_driver_are_explained(on, card):
    on(NO_GPU, "--onnx=wave.onnx", "--target=sm_80", UNTIMED, "--skipInference", "--saveEngine=e")
    old = card(80) | {"INGOT_SIM_DRIVER": "11040"}
    printed = on(old, "--loadEngine=e", "--device=0", *ONCE, status=1)
    assert re.search(r"\[E\] .*the driver is for CUDA 11.4, so build with no later NVRTC", printed)


def test_providers():
    assert "CUDAExecutionProvider" in ingot.get_available_providers()
    assert ingot.get_device() == "GPU"
    proto, feeds = model(WAVE), {"a": random(2, 4), "b": random(2, 4, seed=1)}
    cpu, cuda = "CPUExecutionProvider", "CUDAExecutionProvider"
    tensorrt = ("TensorrtExecutionProvider", {"device_id": "0"})
    for providers, first in (([cpu, cuda], cpu), ([tensorrt, cpu], tensorrt[0]), (None, cuda)):
        session = ingot.InferenceSession(proto, providers=providers)
        assert session.get_providers()[0] == first
        assert_close(session.run(None, feeds), [np.sin(feeds["a"]) + feeds["b"]])
    assert ingot.backend.prepare(proto, "CUDA").engine.device == "cuda:0"
    assert not ingot.backend.supports_device("CUDA:99")


def test_the_fastest_device_is_named_and_kept(caplog, tmp_path):
    caplog.set_level(logging.INFO, "ingot")
    engine = build(product(), device="fastest", tf32=False)
    (verdict,) = [message for message in caplog.messages if "is fastest" in message]
    assert engine.device == {"CPU": "cpu", "GPU": "cuda:0"}[verdict.split()[1]]
    engine.save(tmp_path / "engine")
    loaded = ingot.Engine.load(tmp_path / "engine", strict=True)
    assert loaded.device == engine.device
    x = random(48, 64)
    assert_close(loaded.run({"x": x}), [x @ random(64, 64)])


def test_a_refit_may_choose_the_fastest_device(caplog):
    caplog.set_level(logging.INFO, "ingot")
    w, x = random(64, 64, seed=1), random(48, 64)
    engine = ingot.refit(build(product(), device=0, tf32=False), {"w": w}, device="fastest")
    (verdict,) = [message for message in caplog.messages if "is fastest" in message]
    assert engine.device == {"CPU": "cpu", "GPU": "cuda:0"}[verdict.split()[1]]
    assert_close(ingot.Engine.load(engine.to_bytes(), strict=True).run({"x": x}), [x @ w])


# ---- Tactics ----


def test_rivals_are_announced_timed_and_checked(caplog):
    caplog.set_level(logging.DEBUG, "ingot")
    phases = set()
    engine = build(
        product(), optimization_level=2, progress=lambda phase, *_: phases.add(phase), fp16=True
    )
    launched = set(re.findall(r"launching (\S+)", caplog.text))
    timed = set(re.findall(r"(\S+) took ", caplog.text))
    assert len(timed) > 1
    assert tactic_of_product(engine) in timed == launched
    assert "not accurate" not in caplog.text
    assert "compile" in phases
    x = random(48, 64)
    assert_close(engine.run({"x": x}), [x @ random(64, 64)], 5e-3)


def test_tactics_can_be_denied_and_forced(monkeypatch):
    usual = tactic_of_product(build(product(), tf32=False))
    monkeypatch.setenv("INGOT_DENY_TACTICS", f"none,{usual}")
    second = tactic_of_product(build(product(), tf32=False))
    assert second not in (usual, "reference")
    monkeypatch.setenv("INGOT_DENY_TACTICS", "*")
    assert tactic_of_product(build(product())) == "reference"
    monkeypatch.delenv("INGOT_DENY_TACTICS")
    monkeypatch.setenv("INGOT_FORCE_TACTIC", second)
    assert tactic_of_product(build(product(), tf32=False)) == second


# ---- The check against the CPU ----


@pytest.mark.parametrize(
    ("body", "result"),
    [
        ("r = RandomNormalLike(x) y = Add(x, r)", "float"),
        ("s = Mul(x, big) t = Sin(s) y = ArgMax<axis = 1>(t)", "int64"),
        ("s = Mul(x, big) y = Sin(s)", "float"),
    ],
)
def test_rounding_and_chance_do_not_fail_a_build(body, result):
    text = f"g (float[N,64] v) => ({result}[N,M] y) {{ x = Softmax(v) {body} }}"
    assert build(model(text, {"big": np.float32(1e9)}), tf32=False).device == "cuda:0"


def test_the_check_is_skipped_when_no_made_up_input_runs(caplog):
    caplog.set_level(logging.INFO, "ingot")
    proto = model(
        "g (float[N] x) => (float[7,11] y) { r = Reshape(x, shape) y = Neg(r) }",
        {"shape": np.int64([7, 11])},
    )
    assert_close(run(proto, {"x": random(77)}), [-random(77).reshape(7, 11)])
    assert "Cannot check the GPU's answer" in caplog.text


def test_the_check_gives_up_on_an_endless_loop(caplog):
    caplog.set_level(logging.INFO, "ingot")
    proto = model("""g (float x) => (float y) {
        y = Loop("", "", x) <body = body (int64 i, bool go, float v) => (bool more, float next) {
            one = Constant<value = float {1}>()
            next = Sub(v, one)
            seven = Constant<value = float {7}>()
            done = Equal(next, seven)
            more = Not(done)
        }>
    }""")
    assert_close(run(proto, {"x": np.float32(10)}), [np.float32(7)])
    assert "the loop does not end" in caplog.text


# ---- Engine files ----


def test_an_engine_loads_with_the_driver_alone_or_with_no_gpu(on):
    on({}, "--onnx=wave.onnx", "--saveEngine=e", "--skipInference")
    printed = on(NO_NVRTC, "--loadEngine=e", *ONCE)
    assert "Plan Target: sm_" in printed
    assert "checking it" not in printed
    printed = on(NO_NVRTC, "--loadEngine=e", "--shapes=a:3x4,b:1x4", *ONCE)
    assert "loading a general plan" in printed
    assert "on the CPU" not in printed
    printed = on(NO_GPU, "--loadEngine=e", *ONCE)
    assert printed.count("[W] [ingot] The engine was built for sm_") == 1
    assert "Selected Device: cpu" in printed


def test_the_general_plan_is_stored_and_shares_the_weights(on, tmp_path):
    w, a, b = random(64, 256), random(3, 64), random(1, 256)
    for name, rows in (("guarded", "N"), ("plain", "1")):
        text = f"""g (float[N,64] a, float[{rows},256] b) => (float[N,256] y) {{
            p = MatMul(a, w)
            y = Add(p, b)
        }}"""
        onnx.save(model(text, {"w": w}), tmp_path / "model.onnx")
        on({}, "--onnx=model.onnx", UNTIMED, "--noTF32", f"--saveEngine={name}", "--skipInference")
    guarded, plain = ((tmp_path / name).read_bytes() for name in ("guarded", "plain"))
    packed = w.T.tobytes()
    assert guarded.count(packed) == plain.count(packed) == 1
    np.save(tmp_path / "a.npy", a)
    np.save(tmp_path / "b.npy", b)
    inputs = ("--shapes=a:3x64,b:1x256", "--loadInputs=a:a.npy,b:b.npy", "--exportOutput=y")
    printed = on(NO_NVRTC, "--loadEngine=guarded", "--device=0", *inputs, *ONCE)
    assert "loading a general plan" in printed
    (y,) = json.loads((tmp_path / "y").read_text())
    assert_close(np.float32(y["values"]), (a @ w + b).ravel())


def test_an_engine_for_the_cpu_stays_there_only_if_that_was_asked(on):
    on({}, "--onnx=wave.onnx", "--device=cpu", "--saveEngine=asked", "--skipInference")
    on(NO_GPU, "--onnx=wave.onnx", "--saveEngine=default", "--skipInference")
    assert "Selected Device: cpu" in on({}, "--loadEngine=asked", "--skipInference")
    assert "Plan Target" in on({}, "--loadEngine=default", "--skipInference")
    assert "Selected Device: cpu" in on(NO_NVRTC, "--loadEngine=default", "--skipInference")


def test_plans_for_absent_cards_are_checked_on_first_load(on, card):
    targets = ("--target=sm_80", "--target=sm_90", "--target=sm_80")
    on(NO_GPU, "--onnx=wave.onnx", *targets, "--saveEngine=e", "--skipInference")
    for version, plan in ((90, 90), (86, 80)):
        first, second = (on(card(version) | NO_NVRTC, "--loadEngine=e", *ONCE) for _ in range(2))
        assert f"Plan Target: sm_{plan}" in first
        assert "checking it against the CPU" in first
        assert "checking it" not in second
    printed = on(card(75), "--loadEngine=e", *ONCE)
    assert "sm_80, sm_90 by ingot" in printed
    assert "Plan Target: sm_75" in printed
    assert "libnvrtc" in on(card(75) | NO_NVRTC, "--loadEngine=e", "--device=0", status=1)
    assert "target 'volta' is unknown" in on({}, "--onnx=wave.onnx", "--target=volta", status=1)


def test_a_jetson_shares_no_plan(on, card):
    for target, version in (("sm_80", 87), ("sm_87", 89)):
        on(NO_GPU, "--onnx=wave.onnx", f"--target={target}", "--saveEngine=e", "--skipInference")
        assert f"Plan Target: sm_{version}" in on(card(version), "--loadEngine=e", *ONCE)


def test_ampere_and_later_cards_need_no_compiler(on, card):
    flags = ("--onnx=wave.onnx", "--saveEngine=e", "--skipInference", UNTIMED)
    on(card(90), *flags, "--hardwareCompatibilityLevel=ampere+")
    for version in (80, 86, 89, 90, 100, 103, 120, 121):
        printed = on(card(version) | NO_NVRTC, "--loadEngine=e", "--device=0", *ONCE)
        assert f"Compute Capability: {version / 10}" in printed
    on(card(86), *flags, "--hardwareCompatibilityLevel=sameComputeCapability")
    on(card(86) | NO_NVRTC, "--loadEngine=e", "--device=0", *ONCE)
    on(card(90) | NO_NVRTC, "--loadEngine=e", "--device=0", status=1)
