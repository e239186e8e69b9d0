"""Every way of installing ingot works outside the checkout, in an environment of its own."""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[3]
MOST_BYTES = 5_000_000

USE = """
import sys, numpy as np, ingot
assert ingot.__file__.startswith(sys.prefix)
digits, texts = np.loadtxt("samples.txt", str, unpack=True)
images = np.float32([[int(pixel, 17) for pixel in text] for text in texts]).reshape(-1, 1, 8, 8)
for session in map(ingot.InferenceSession, ["model.onnx", "model.engine"]):
    (scores,) = session.run(None, {"image": images})
    print(np.mean(scores.argmax(1) == digits.astype(int)))
"""


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """Runs a command that cannot see the build tree. With ccache, each file is compiled once."""
    scratch = tmp_path_factory.getbasetemp()
    environment = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"}
    environment["PATH"] = f"{Path(sys.executable).parent}:{environment['PATH']}"
    if shutil.which("ccache"):
        # Every build then has the same compiler, and its sources at the same relative paths.
        environment.setdefault("CC", "cc")
        environment |= {"TMPDIR": str(scratch), "CCACHE_BASEDIR": str(scratch)}
        environment |= {"SKBUILD_BUILD_DIR": "build", "CMAKE_C_COMPILER_LAUNCHER": "ccache"}

    def run(*command, cwd=scratch):
        return subprocess.check_output(command, cwd=cwd, env=environment, text=True)

    return run


@pytest.fixture(scope="module")
def sources(run, tmp_path_factory):
    """What `pip install` can be given."""
    dist = tmp_path_factory.mktemp("dist")
    run(ROOT / "scripts/make_dist.sh", dist)
    (wheel,), (sdist,) = dist.glob("*.whl"), dist.glob("*.tar.gz")
    return {"wheel": wheel, "sdist": sdist, "git": f"git+{ROOT.as_uri()}"}


@pytest.mark.parametrize("kind", ["wheel", "sdist"])
def test_size(sources, kind):
    assert sources[kind].stat().st_size < MOST_BYTES


def test_the_wheel_is_portable_and_typed(run, sources):
    wheel = sources["wheel"]
    python, abi, platforms = wheel.stem.split("-")[-3:]
    assert (python, abi) == ("cp310", "abi3")
    verdict = " ".join(run("python", "-m", "auditwheel", "show", wheel).split())
    consistent = verdict.split('is consistent with the following platform tag: "')[1].split('"')[0]
    assert consistent.startswith("manylinux")
    assert consistent in platforms.split(".")
    assert {"ingot/py.typed", "ingot/_native.pyi"} <= set(zipfile.ZipFile(wheel).namelist())


def test_the_wheel_has_the_notices_of_what_it_bundles(sources):
    wheel = zipfile.ZipFile(sources["wheel"])
    notices = {Path(n).stem: wheel.read(n) for n in wheel.namelist() if "/licenses/" in n}
    assert b"Permission is hereby granted" in notices["Jansson"]
    assert b"Redistributions in binary form" in notices["xxHash"]
    libraries = [Path(name).name for name in wheel.namelist() if ".libs/lib" in name]
    assert all(name.startswith("libjansson") for name in libraries)


@pytest.mark.parametrize("kind", ["wheel", "sdist", "git"])
def test_installed_by_pip(run, sources, kind, tmp_path):
    programs = tmp_path / "environment/bin"
    run("python", "-m", "venv", "--without-pip", programs.parent)
    run("python", "-m", "pip", "--python", programs / "python", "install", sources[kind])
    for name in ("model.onnx", "samples.txt"):
        shutil.copy(ROOT / "examples/digits" / name, tmp_path)
    quickly = ["--warmUp=0", "--duration=0"]
    for flags in (
        ["--onnx=model.onnx", "--saveEngine=model.engine"],
        ["--loadEngine=model.engine"],
    ):
        assert "PASSED" in run(programs / "ingot", *flags, *quickly, cwd=tmp_path)
    from_model, from_engine = map(float, run(programs / "python", "-c", USE, cwd=tmp_path).split())
    assert from_model == from_engine > 0.9


def test_c_and_cpp_against_the_installed_library(run, sources, tmp_path):
    run("tar", "-xf", sources["sdist"], "--strip-components=1", cwd=tmp_path)
    said = run(tmp_path / "scripts/check_install.sh")
    assert (said.count(" right"), said.count("Relu gives")) == (2, 2)
