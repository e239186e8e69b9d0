"""Optimization levels, the timing cache and the progress bar."""

import logging
import os
import pty
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor

import onnx
import pytest
from conftest import BUILD
from support import assert_close, model, random, run

import ingot


def twins(size=12):
    """Two convolutions that no tactic can tell apart."""
    return model(
        f"""g (float[1,32,{size},{size}] x) => (float[1,32,{size},{size}] y) {{
            [first] t = Conv<pads = [1, 1, 1, 1]>(x, v)
            [second] y = Conv<pads = [1, 1, 1, 1]>(t, w)
        }}""",
        {"v": random(32, 32, 3, 3), "w": random(32, 32, 3, 3, seed=1)},
    )


@pytest.fixture
def timed(caplog):
    """Builds a model, and returns the (layer, tactic) pairs that were timed."""
    caplog.set_level(logging.DEBUG, "ingot")

    def build(proto, **options):
        caplog.clear()
        ingot.build(proto, **options)
        return re.findall(r"(\w+): (\S+) took [\d.]+ us \(estimated", caplog.text)

    return build


def test_higher_levels_time_more_tactics(timed):
    counts = [len(timed(twins(), optimization_level=level)) for level in range(6)]
    assert counts == sorted(counts)
    assert counts[0] == 0
    assert counts[5] > max(counts[1], 2)


def test_like_layers_are_timed_once_unless_timings_are_ignored(timed, tmp_path):
    assert {layer for layer, _ in timed(twins(), optimization_level=5)} == {"first"}
    pairs = timed(
        twins(), optimization_level=5, timing_policy="ignore", timing_cache=tmp_path / "cache"
    )
    assert {layer for layer, _ in pairs} == {"first", "second"}
    assert not (tmp_path / "cache").exists()


def test_a_cache_serves_its_own_threads_shapes_and_lower_levels(timed, tmp_path):
    options = {"timing_cache": tmp_path / "cache", "threads": 2, "optimization_level": 4}
    assert timed(twins(), **options)
    for level in range(5):
        assert not timed(
            twins(), **options | {"optimization_level": level}, timing_policy="require"
        )
    for proto, change in [
        (twins(), {"threads": 1}),
        (twins(13), {}),
        (twins(), {"optimization_level": 5}),
    ]:
        with pytest.raises(ingot.ArgumentError, match="timing cache has no timing of it"):
            ingot.build(proto, **options | change, timing_policy="require")
        assert timed(proto, **options | change)
        assert not timed(proto, **options | change)


def test_the_same_model_and_cache_give_the_same_engine(command, tmp_path):
    onnx.save(twins(), tmp_path / "m.onnx")
    flags = ("--onnx=m.onnx", "--timingCacheFile=cache", "--skipInference", "--cpuThreads=2")
    assert "no timing of it" in command(*flags, "--errorOnTimingCacheMiss", status=1).stderr
    command(*flags, "--saveEngine=first")
    cache = (tmp_path / "cache").read_bytes()
    command(*flags, "--saveEngine=second", "--errorOnTimingCacheMiss")
    assert (tmp_path / "first").read_bytes() == (tmp_path / "second").read_bytes()
    assert (
        "would overwrite the timing cache" in command(*flags, "--saveEngine=cache", status=1).stderr
    )
    assert (tmp_path / "cache").read_bytes() == cache

    options = ingot.SessionOptions(intra_op_num_threads=2, timing_cache=tmp_path / "cache")
    feeds = {"x": random(1, 32, 12, 12)}
    outputs = ingot.InferenceSession(twins(), options).run(None, feeds)
    assert_close(outputs, ingot.Engine.load(tmp_path / "first", threads=1).run(feeds), 0)
    assert_close(outputs, run(twins(), feeds, reference=True))


def test_the_command_can_do_without_a_cache(command, tmp_path):
    onnx.save(twins(), tmp_path / "m.onnx")
    flags = ("--onnx=m.onnx", "--skipInference", "--noBuilderCache")
    assert "is not used" in command(*flags, "--timingCacheFile=cache").stderr
    assert not (tmp_path / "cache").exists()
    assert "together" in command(*flags, "--errorOnTimingCacheMiss", status=1).stderr


def test_concurrent_builds_lose_nothing(tmp_path):
    def build(size, timings="reuse"):
        ingot.build(twins(size), threads=1, timing_cache=tmp_path / "cache", timing_policy=timings)

    sizes = range(4, 12)
    with ThreadPoolExecutor(len(sizes)) as pool:
        list(pool.map(build, sizes))
    for size in sizes:
        build(size, "require")
    assert os.listdir(tmp_path) == ["cache"]


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda data: b"ptrt" + bytes(len(data)), "not a timing cache of ingot's"),
        (lambda data: data[:20], "truncated: it has only 20 bytes"),
        (lambda data: data[:-1], "truncated"),
        (lambda data: data + b"\n", "damaged"),
        (lambda data: data[:-1] + bytes([data[-1] ^ 1]), "fails its checksum"),
        (lambda data: data[:8] + b"\2" + data[9:], "format version 2"),
    ],
)
def test_a_file_that_cannot_be_used_is_left_alone(spoil, message, tmp_path, caplog):
    path = tmp_path / "cache"
    ingot.build(twins(), optimization_level=1, timing_cache=path)
    path.write_bytes(spoilt := spoil(path.read_bytes()))
    ingot.build(twins(), optimization_level=1, timing_cache=path)
    assert message in caplog.text
    with pytest.raises(ingot.FileError, match=message):
        ingot.build(twins(), timing_cache=path, timing_policy="require")
    assert path.read_bytes() == spoilt


def test_a_cache_that_cannot_be_saved_costs_no_engine(tmp_path, caplog):
    assert ingot.build(twins(), optimization_level=1, timing_cache=tmp_path / "no" / "cache").layers
    assert "The timing cache was not saved: cannot write" in caplog.text


def test_only_a_terminal_gets_a_progress_bar(command, tmp_path):
    onnx.save(twins(), tmp_path / "m.onnx")
    flags = (f"--onnx={tmp_path / 'm.onnx'}", "--skipInference")
    piped = command(*flags)
    assert "\x1b" not in piped.stdout + piped.stderr

    screen, terminal = pty.openpty()
    subprocess.run(
        [BUILD / "ingot", *flags],
        stdout=subprocess.DEVNULL,
        stderr=terminal,
        env=os.environ | {"TERM": "xterm", "LD_PRELOAD": ""},
        check=True,
    )
    shown = os.read(screen, 1 << 16).decode()
    os.close(terminal)
    os.close(screen)
    assert re.search(r"\rtactics +\[ +\] 0/\d", shown)
    assert shown.endswith("\r\x1b[K")
