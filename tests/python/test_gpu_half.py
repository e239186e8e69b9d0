"""Whole models in float16 and bfloat16 on a GPU, against the reference kernels."""

import locale
import subprocess

import ml_dtypes
import numpy as np
import pytest
from rewriting import work
from support import assert_close, build, model, random, run


def encoder(dtype):
    name = "float" if dtype == np.float32 else np.dtype(dtype).name
    shapes = {"wq": (16, 16), "wk": (16, 16), "wv": (16, 16), "gain": (16,)}
    weights = {
        weight: random(*shape, dtype=dtype, seed=seed) / 4
        for seed, (weight, shape) in enumerate(shapes.items())
    }
    return model(
        f"""g ({name}[B,L,16] x, bool[B,1,L] seen) => ({name}[B,L,16] y) {{
            q = MatMul(x, wq)
            k = MatMul(x, wk)
            v = MatMul(x, wv)
            kt = Transpose<perm=[0,2,1]>(k)
            p = MatMul(q, kt)
            s = Where(seen, p, lowest)
            a = Softmax(s)
            o = MatMul(a, v)
            y = LayerNormalization(o, gain)
        }}""",
        weights | {"lowest": ml_dtypes.finfo(dtype).min},
    )


@pytest.mark.parametrize(("dtype", "fp16"), [(np.float16, False), (np.float32, True)])
def test_an_encoder_with_an_item_that_is_all_masked(dtype, fp16):
    proto = encoder(dtype)
    seen = np.array([[[1, 0, 1, 1, 0]], [[0, 0, 0, 0, 0]]], bool)
    feeds = {"x": random(2, 5, 16, dtype=dtype), "seen": seen}
    engine = build(proto, device=0, fp16=fp16)
    assert_close(engine.run(feeds), run(proto, feeds, device="cpu", reference=True), 4e-3)
    assert [layer for layer in work(engine) if layer in {"MatMul", "Split", "Attention"}] == [
        "MatMul",
        "Attention",
    ]
    assert [layer.name for layer in engine.layers if layer.device == "cpu"] == []


@pytest.mark.parametrize(("fp16", "tactic"), [(False, "attention_fp32"), (True, "attention_fp16")])
def test_without_tf32_attention_weights_are_rounded_only_on_request(fp16, tactic, monkeypatch):
    monkeypatch.setenv("INGOT_FORCE_TACTIC", "attention_fp16*")
    engine = build(encoder(np.float16), device=0, fp16=fp16, tf32=False)
    assert any(layer.tactic.startswith(tactic) for layer in engine.layers)


@pytest.fixture
def _decimal_comma(tmp_path, monkeypatch):
    (tmp_path / "ascii").write_text("CHARMAP\n<U0000>..<U007F> \\x00\nEND CHARMAP\n")
    rules = 'LC_NUMERIC\ndecimal_point ","\nthousands_sep ""\ngrouping -1\nEND LC_NUMERIC\n'
    # It warns of the other categories, and so exits with 1.
    arguments = ["localedef", "--quiet", "--force", "-f", "./ascii", "./comma"]
    subprocess.run(arguments, input=rules, text=True, cwd=tmp_path, check=False)
    monkeypatch.setenv("LOCPATH", str(tmp_path))
    previous = locale.setlocale(locale.LC_NUMERIC)
    locale.setlocale(locale.LC_NUMERIC, "comma")
    yield
    locale.setlocale(locale.LC_NUMERIC, previous)


@pytest.mark.usefixtures("_decimal_comma")
def test_kernels_compile_whatever_the_programs_locale():
    assert "Attention" in work(build(encoder(np.float16), device=0))


def test_bfloat16_is_used_only_where_there_are_tensor_cores_for_it(caplog):
    proto = model(
        "g (float[48,64] x) => (float[48,64] y) { y = MatMul(x, w) }", {"w": random(64, 64)}
    )
    engine = build(proto, device=0, bf16=True, targets=["sm_75"])
    assert [layer.precision for layer in engine.layers if layer.type == "MatMul"] == ["bfloat16"]
    x = random(48, 64)
    assert_close(engine.run({"x": x}), [x @ random(64, 64)], 2e-2)
    assert (
        caplog.messages.count(
            "sm_75 has no tensor cores for bfloat16, which need sm_80: no layer is given that type"
        )
        == 1
    )


def test_a_bfloat16_model_runs_on_the_tensor_cores(monkeypatch):
    monkeypatch.setenv("INGOT_FORCE_TACTIC", "*_bf16_*")
    proto = encoder(ml_dtypes.bfloat16)
    feeds = {"x": random(2, 5, 16, dtype=ml_dtypes.bfloat16), "seen": np.ones((2, 1, 5), bool)}
    engine = build(proto, device=0)
    assert_close(engine.run(feeds), run(proto, feeds, device="cpu", reference=True), 3e-2)
    assert [layer.type for layer in engine.layers if "_bf16_" in layer.tactic] == [
        "MatMul",
        "Attention",
    ]
    assert [layer.name for layer in engine.layers if layer.device == "cpu"] == []
