"""Calibration: its data, its methods and its cache."""

import logging
import math
import os
import struct
import subprocess
import sys

import numpy as np
import onnx
import pytest
from calibrating import ROWS, WIDTH, layers_in, relative_error, samples, stack
from support import build, model, random, run

import ingot

PROTO = stack(2)
ALL_INT8 = {"layer_precisions": {"P*": "int8"}}
FLAGS = [
    "--onnx=model.onnx",
    "--int8",
    f"--shapes=x:{ROWS}x{WIDTH}",
    "--builderOptimizationLevel=0",
    "--skipInference",
]
PAIR = model("g (float[N,4] a, int64[N] b) => (float[?,4] y) { y = Gather(a, b) }")


def scales_in(path):
    lines = (line.rsplit(": ", 1) for line in path.read_text().splitlines()[1:])
    return {name: struct.unpack(">f", bytes.fromhex(bits))[0] for name, bits in lines}


@pytest.fixture
def folder(tmp_path):
    """Eight good samples in data/, beside the model."""
    onnx.save(PROTO, tmp_path / "model.onnx")
    (tmp_path / "data").mkdir()
    for index, sample in enumerate(samples()):
        np.save(tmp_path / f"data/{index}.npy", sample["x"])
    return tmp_path / "data"


def peak_by(tmp_path, data, **options):
    cache = tmp_path / "ranges.cache"
    cache.unlink(missing_ok=True)
    build(PROTO, calibration_data=data, calibration_cache=cache, **ALL_INT8, **options)
    return 127 * scales_in(cache)["x"]


def test_each_method_clips_where_it_should(tmp_path):
    data = [sample["x"] for sample in samples(32)]
    data[2][0, 0] = -60
    sizes = np.abs(data)

    def peak(**options):
        return peak_by(tmp_path, data, max_error=math.inf, **options)

    assert peak(calibration_method="minmax") == pytest.approx(60)
    assert peak(calibration_percentile=99) == pytest.approx(np.percentile(sizes, 99), abs=0.02)
    assert peak(calibration_percentile=100) == pytest.approx(60)
    assert 3 < peak(calibration_method="entropy") < 10


def test_the_command_clips_at_the_given_percentile(command, tmp_path):
    onnx.save(PROTO, tmp_path / "model.onnx")
    x = samples(1)[0]["x"]
    (tmp_path / "data").mkdir()
    np.save(tmp_path / "data/0.npy", x)
    flags = ("--calibData=data", "--calib=cache", "--calibPercentile=80", "--maxError=off")
    command(*FLAGS, *flags)
    peak = 127 * scales_in(tmp_path / "cache")["x"]
    assert peak == pytest.approx(np.percentile(np.abs(x), 80), rel=0.05)


def test_the_default_method_is_that_with_the_least_error(tmp_path):
    data = [sample["x"] for sample in samples(32)]
    data[2][0, 0] = -600
    assert peak_by(tmp_path, data) < 100


def test_the_samples_that_judge_take_no_part_in_calibration(tmp_path):
    peaks = []
    for marked in range(4):
        data = [sample["x"] for sample in samples(4)]
        data[marked][0, 0] = 9
        peaks.append(peak_by(tmp_path, data, calibration_method="minmax", max_error=1))
    assert [peak > 8 for peak in peaks] == [True, False, True, True]


def test_a_single_sample_has_to_do_both(caplog):
    assert build(PROTO, calibration_data=samples(1), **ALL_INT8).errors["y"] > 0
    assert "only one sample" in caplog.text


def test_biases_make_up_for_the_rounding_of_weights(tmp_path):
    proto, cache = stack(1, tail="y = Identity(p0)"), tmp_path / "ranges.cache"
    data = [{"x": 20 + sample["x"]} for sample in samples()]
    shifts = []
    for _ in ("from the data", "from the cache, which holds no means"):
        engine = build(proto, calibration_data=data, calibration_cache=cache, **ALL_INT8)
        shifts.append(np.abs((engine.run(data[0])[0] - run(proto, data[0])[0]).mean(0)).mean())
    assert shifts[0] < shifts[1] / 4


def test_every_form_of_the_data_gives_the_same_engine(folder, tmp_path):
    (folder / "README.txt").write_text("not a sample")
    (folder / "3.npy").rename(folder / "3.NPY")
    np.save(folder / "4.npy", np.asfortranarray(samples()[4]["x"]).astype(">f4"))
    for index, sample in enumerate(samples()):
        data_set = tmp_path / f"sets/test_data_set_{index}"
        data_set.mkdir(parents=True)
        onnx.save_tensor(onnx.numpy_helper.from_array(sample["x"]), data_set / "input_0.pb")
    forms = [samples(), (s["x"] for s in samples()), folder, str(tmp_path / "sets")]
    results = [run(PROTO, samples(1, 50)[0], calibration_data=f, **ALL_INT8)[0] for f in forms]
    assert all(np.array_equal(result, results[0]) for result in results)


def test_a_file_may_leave_out_the_batch_axis(folder, command):
    np.save(folder / "0.npy", random(WIDTH))
    assert "on 6 samples" in command(*FLAGS, "--calibData=data").stdout


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (random(2, 5), f"size 5 on axis 1, expected {WIDTH}"),
        (random(2, 2, WIDTH), "rank 3, expected 2"),
        (random(2, WIDTH, dtype=np.float64), "float64, expected float32"),
        (np.full((2, WIDTH), np.nan, np.float32), "element 0 is NaN"),
        (np.full((2, WIDTH), np.inf, np.float32), "element 0 is infinite"),
    ],
)
def test_a_bad_sample_is_named(array, message, folder, command):
    np.save(folder / "5.npy", array)
    error = command(*FLAGS, "--calibData=data", "--saveEngine=a.engine", status=1).stderr
    assert "data/5.npy" in error
    assert message in error
    assert not (folder.parent / "a.engine").exists()
    with pytest.raises(ingot.ArgumentError, match=f"sample 5: .*{message}"):
        build(PROTO, int8=True, calibration_data=[*samples(5), array])


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ([random(3, 4)], "test_data_set_0: input 'b' is missing"),
        ([random(3, 4), np.int64([0, 1, 2]), random(1)], "input_2.npy: there are more files"),
        ([random(3, 4), np.int64([0, 1, 7])], "test_data_set_0: .*7"),
    ],
)
def test_a_bad_data_set_is_named(arrays, message, tmp_path):
    (tmp_path / "test_data_set_0").mkdir()
    for index, array in enumerate(arrays):
        np.save(tmp_path / f"test_data_set_0/input_{index}.npy", array)
    with pytest.raises(ingot.ArgumentError, match=message):
        build(PAIR, max_error=0.1, calibration_data=tmp_path)


def test_data_of_the_wrong_count_is_refused(folder, tmp_path):
    (tmp_path / "empty").mkdir()
    for proto, data, message in [
        (PAIR, folder, "0.npy: it holds one input, and the model has 2"),
        (PROTO, tmp_path / "empty", "empty holds no .npy files"),
        (PROTO, tmp_path / "absent", "cannot open folder .*absent"),
        (PROTO, [], "there are no samples"),
        (PROTO, [{}], "sample 0: it holds no input"),
        (PROTO, [{"z": 1}], "sample 0: there is no input 'z'"),
        (PROTO, samples()[0], "the calibration data is a dict"),
    ]:
        with pytest.raises(ingot.Error, match=message):
            build(proto, max_error=0.1, int8=True, calibration_data=data)


def test_a_generators_own_exception_comes_through():
    def failing():
        yield from samples(2)
        raise KeyError("lost")

    with pytest.raises(KeyError, match="lost"):
        build(PROTO, int8=True, calibration_data=failing())


def test_memory_does_not_grow_with_the_number_of_samples(folder):
    script = f"""
import re, ingot, numpy
def peak(count):
    data = (numpy.full((256, {WIDTH}), 1 + i % 3, "f4") for i in range(count))
    ingot.build("model.onnx", int8=True, optimization_level=0, threads=1, calibration_data=data)
    return int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
print(peak(80), peak(800))"""
    result = subprocess.run(
        [sys.executable, "-c", script],
        cwd=folder.parent,
        env=os.environ | {"ASAN_OPTIONS": "detect_leaks=0:quarantine_size_mb=0"},
        capture_output=True,
        check=True,
    )
    few, many = map(int, result.stdout.split())
    assert many - few < 10 * 1024  # KiB; the extra samples are 90 MiB


def test_the_cache_is_written_and_then_read(folder, command):
    cache = folder.parent / "ranges.cache"
    command(*FLAGS, "--calibData=data", "--calib=ranges.cache", "--calibMethod=minmax")
    written = cache.read_bytes()
    assert written.startswith(b"TRT-8601-MinMaxCalibration\n")
    assert list(scales_in(cache)) == ["x", "t0"]
    result = command(*FLAGS, "--calib=ranges.cache", "--dumpLayerInfo")
    assert result.stdout.count("Precision: int8") == 2
    assert result.stderr == ""
    assert cache.read_bytes() == written


CACHE = "TRT-8601-EntropyCalibration2\nx: 3d010204\nother:0: 0\nt0: 3c010204\n"


@pytest.mark.parametrize(
    "text",
    [
        CACHE.replace("\n", "\r\n"),
        CACHE.replace("\n", "\r"),
        "\ufeff" + CACHE,
        "\n" + CACHE.replace("\n", " \n\n"),
        CACHE.replace("3c", "3C").replace(": ", ":\t").rstrip(),
    ],
)
def test_a_cache_reads_the_same_however_it_was_saved(text, tmp_path):
    feeds, results = samples(1)[0], []
    for contents in (CACHE, text):
        (tmp_path / "c").write_bytes(contents.encode())
        results += run(PROTO, feeds, calibration_cache=tmp_path / "c", **ALL_INT8)
    np.testing.assert_array_equal(*results)
    assert 0.001 < relative_error(results[0], run(PROTO, feeds)[0]) < 0.05


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (b"", "it is empty"),
        (b"x: 3c010204\n", "line 1: found 'x: 3c010204', expected a header"),
        (b"TRT-1\r\n\r\nx 3c010204", "line 3: .*a colon"),
        (b"TRT-1\nx: 0.5", "line 2: found '0.5', expected up to 8 hex"),
        (b"TRT-1\nx: 3c010", "line 2: .*truncated"),
        (b"TRT-1\nx: 7fc00000", "line 2: .*positive float32"),
        (b"TRT-1\nx: bc010204", "line 2: .*positive float32"),
        (CACHE.encode("utf-16"), "expected text in UTF-8"),
        (b"TRT-1\nimages: 3c010204", "another model: it has none of 'x', 't0'"),
    ],
)
def test_a_bad_cache_is_refused_and_left_alone(contents, message, tmp_path):
    cache = tmp_path / "bad.cache"
    cache.write_bytes(contents)
    with pytest.raises(ingot.ArgumentError, match=f"bad.cache: .*{message}"):
        build(PROTO, int8=True, calibration_cache=cache, calibration_data=samples())
    assert cache.read_bytes() == contents


def test_a_layer_that_the_cache_lacks_stays_wide(tmp_path, caplog):
    (tmp_path / "c").write_text("TRT-1\nx: 3d010204\n")
    engine = build(PROTO, calibration_cache=tmp_path / "c", **ALL_INT8)
    assert layers_in(engine, "int8") == ["P0"]
    assert "no range for 't0'" in caplog.text


@pytest.mark.parametrize("scale", ["00000000", "7f7fffff", "7f800000"])
def test_an_int8_binding_needs_a_finite_range(tmp_path, scale):
    (tmp_path / "c").write_text(f"TRT-1\nx: {scale}\n")
    with pytest.raises(ingot.ArgumentError, match="'x' cannot be bound as int8"):
        build(PROTO, calibration_cache=tmp_path / "c", input_types="int8", max_error=np.inf)


def test_int8_without_data_warns_at_the_build_and_at_each_load(folder, command, caplog):
    warning = "INT8 engine has no calibration"
    assert warning in command(*FLAGS, "--saveEngine=a.engine", "--calib=absent.cache").stderr
    assert not (folder.parent / "absent.cache").exists()
    assert warning in command("--loadEngine=a.engine", "--skipInference").stderr
    ingot.Engine.load(folder.parent / "a.engine")
    assert any(warning in r.message and r.levelno == logging.WARNING for r in caplog.records)
