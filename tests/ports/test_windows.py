"""What is particular to Windows: the DLL, paths, files and the C library."""

import json
import re
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import onnx.parser
import pytest
from running import DIGITS, ONCE, ROOT, assert_exported

HEADER = '<ir_version: 10, opset_import: ["": 21]>'


def save(path, text, **weights):
    model = onnx.parser.parse_model(HEADER + text)
    model.graph.initializer.extend(onnx.numpy_helper.from_array(w, n) for n, w in weights.items())
    onnx.save(model, path)


def headers_of(program):
    return subprocess.check_output(["x86_64-w64-mingw32-objdump", "-p", program], text=True)


def test_the_dll_exports_just_the_listed_symbols(built):
    lines = (ROOT / "tests/interface/symbols.txt").read_text().splitlines()
    listed = [name for library, name in map(str.split, lines) if library == "libingot.so"]
    assert re.findall(r"^\t\[ *\d+\] (\w+)$", headers_of(built / "ingot.dll"), re.M) == listed


@pytest.mark.parametrize("name", ["ingot.dll", "ingot.exe"])
def test_only_the_systems_dlls_are_needed(built, name):
    needed = set(re.findall(r"DLL Name: (\S+)", headers_of(built / name)))
    assert needed == {"ADVAPI32.dll", "KERNEL32.dll", "msvcrt.dll"}


def test_no_vector_is_assumed_to_be_aligned(built):
    """Windows aligns the stack to 16 bytes, so such a spill would crash, but only now and then."""
    code = subprocess.check_output(["x86_64-w64-mingw32-objdump", "-d", built / "ingot.dll"])
    assert re.search(rb"vmovups .*%zmm.*\(%rsp\)", code)
    assert not re.search(rb"vmov(ap[sd]|dqa\d*) .*(\).*%[yz]mm|%[yz]mm.*\))", code)


@pytest.mark.parametrize("isa", ["avx2", "scalar"])
def test_narrower_instruction_sets(command, monkeypatch, isa):
    monkeypatch.setenv("INGOT_ISA", isa)
    assert "12 of 12 cases" in command("verify", ROOT / "tests/models/cases").stdout


@pytest.mark.parametrize("folder", ["é 模型 🙂", "/".join(["long" * 25] * 3)], ids=["utf8", "long"])
def test_every_kind_of_file_is_reached(command, tmp_path, folder):
    shutil.copytree(ROOT / "tests/models/reports/external_data", tmp_path / folder)
    assert f"PASS {folder}" in command("verify", folder).stdout
    path = "Z:" + str(tmp_path / folder).replace("/", "\\")
    files = {"saveEngine": "ü.engine", "timingCacheFile": "ü.cache", "exportOutput": "ü.json"}
    flags = [f"--{flag}={path}\\{name}" for flag, name in files.items()]
    command(f"--onnx={path}\\model.onnx", *flags, *ONCE)
    assert all((tmp_path / folder / name).stat().st_size for name in files.values())
    assert command(f"--loadEngine={path}\\ü.engine", "--shapes=x:1x16", *ONCE).stderr == ""


def test_an_input_on_a_drive_keeps_its_bytes_and_digits(command, tmp_path):
    save(tmp_path / "m.onnx", "g (int64[3] x) => (int64[3] y) { y = Identity(x) }")
    values = [0x0A0D1A0A0D0A, -(2**40), 2**53 - 1]  # text mode would change the first
    np.int64(values).tofile(tmp_path / "x.bin")
    command("--onnx=m.onnx", f"--loadInputs=x:Z:{tmp_path}/x.bin", "--exportOutput=y.json", *ONCE)
    assert json.loads((tmp_path / "y.json").read_text())[0]["values"] == values


def test_strings_change_case_and_become_numbers(command, tmp_path):
    text = """g () => (string[2] upper, double[3] numbers) {
        upper = StringNormalizer<case_change_action = "UPPER">(words)
        numbers = Cast<to = 11>(texts)
    }"""
    words, texts = np.array(["é straße", "я𐐨"], object), np.array(["1e-320", "-INF", "0.1"], object)
    save(tmp_path / "m.onnx", text, words=words, texts=texts)
    command("--onnx=m.onnx", "--exportOutput=y.json", *ONCE)
    upper, numbers = json.loads((tmp_path / "y.json").read_text(encoding="utf-8"))
    assert upper["values"] == ["É STRAßE", "Я𐐀"]
    assert [float(value) for value in numbers["values"]] == [1e-320, -np.inf, 0.1]


def test_files_too_large_to_copy_are_mapped(command, tmp_path):
    generator = np.random.default_rng(0)
    x, w = (generator.standard_normal(shape, np.float32) for shape in [(1, 2200), (2200, 2200)])
    save(tmp_path / "m.onnx", "g (float[1,2200] x) => (float[1,2200] y) { y = MatMul(x, w) }", w=w)
    np.save(tmp_path / "x.npy", x)
    (tmp_path / "m.engine.ingot-0.part").write_text("left by a writer that was killed")
    (tmp_path / "m.engine").write_text("an older engine")
    command("--onnx=m.onnx", "--saveEngine=m.engine", "--skipInference")
    command("--loadEngine=m.engine", "--loadInputs=x:x.npy", "--exportOutput=y.json", *ONCE)
    assert_exported(tmp_path / "y.json", {"y": x @ w})
    assert not list(tmp_path.glob("*.part"))


def test_builds_share_a_timing_cache(command):
    def build(batch):
        flags = (f"--shapes=image:{batch}x1x8x8", "--timingCacheFile=t.cache", "--skipInference")
        return command(f"--onnx={DIGITS}", "--builderOptimizationLevel=5", *flags)

    def count_timings():
        return int(re.search(r"Loaded (\d+) timings", build(1).stdout)[1])

    build(1)
    before = count_timings()
    with ThreadPoolExecutor() as pool:
        assert [result.stderr for result in pool.map(build, [2, 3, 4])] == [""] * 3
    assert count_timings() > before > 0


def test_an_engine_may_be_thrown_away(command, tmp_path):
    command(f"--onnx={DIGITS}", "--saveEngine=NUL", "--skipInference")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--onnx=ü.onnx"], r"cannot open 'ü.onnx': .*\(error 2\)"),
        (["--onnx=."], "it is a folder"),
        (["--onnx=NUL"], "not a regular file"),
        (["--onnx=" + "a/" * 3000], r"\(error 206\)"),
        ([f"--onnx={DIGITS}", "--saveEngine=no\\m.engine"], "cannot write"),
        ([f"--onnx={DIGITS}", f"--shapes=image:{2**40}x1x8x8"], "memory"),
        ([f"--onnx={DIGITS}", "--device=0"], "nvcuda.dll"),
        ([f"--onnx={DIGITS}", "--target=sm_90"], "NVRTC was not found"),
    ],
    ids=["missing", "folder", "device", "too long", "no folder", "memory", "driver", "NVRTC"],
)
def test_an_error_names_its_cause(command, flags, message):
    assert re.search(message, command(*flags, *ONCE, status=1).stderr)


def test_a_link_may_not_lead_out_of_the_models_folder(command, tmp_path):
    folder = shutil.copytree(ROOT / "tests/models/reports/external_data", tmp_path / "model")
    (folder / "rest.bin").symlink_to((folder / "rest.bin").rename(tmp_path / "rest.bin"))
    assert "outside the model's folder" in command("verify", folder, status=1).stdout
