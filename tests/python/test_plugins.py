"""Custom operators, through the example plugin."""

import gate
import pytest
from conftest import BUILD
from support import assert_close, build, check, model, random, refuses

import ingot


@pytest.fixture(autouse=True)
def plugin():
    ingot.load_plugin(gate.PLUGIN)


def test_a_plugin_runs_at_any_shape():
    engine = check(gate.MODEL, *gate.case(3, 8))
    for shape in (1, 600), (0, 4):
        feeds, expected = gate.case(*shape)
        assert_close(engine.run(feeds), expected)


def test_a_plugins_refusal_names_the_node():
    refuses(gate.MODEL, {"x": random(2, 5)}, r"node 'gate' \(Gate\): the last dimension is odd")
    text = "g (float[2] x) => (float[1] y) { y = example.Gate<beta = 1.0>(x) }"
    refuses(model(text, domains={"example": 1}), None, "no attribute 'beta'")


def test_only_engines_that_call_a_plugin_go_uncached(tmp_path, caplog):
    build(gate.MODEL, engine_cache=tmp_path)
    assert "calls a plugin" in caplog.text
    assert not list(tmp_path.iterdir())
    build(model("g (float[2] x) => (float[2] y) { y = Neg(x) }"), engine_cache=tmp_path)
    assert len(list(tmp_path.iterdir())) == 1


def test_a_bare_name_is_found_in_the_current_folder(monkeypatch, tmp_path):
    (tmp_path / "libmine.so").symlink_to(gate.PLUGIN)
    monkeypatch.chdir(tmp_path)
    ingot.load_plugin("libmine.so")
    check(gate.MODEL, *gate.case(3, 8))


def test_other_files_are_not_plugins(tmp_path):
    with pytest.raises(ingot.FileError, match=r"missing\.so"):
        ingot.load_plugin(tmp_path / "missing.so")
    with pytest.raises(ingot.UnsupportedError, match="not an ingot plugin"):
        ingot.load_plugin(BUILD / "libingot.so")
