"""Optimization profiles and the workspace, from Python and the command."""

import re

import pytest
from commanding import assert_one_error, messages
from support import build, check, model, random

import ingot

CONVOLUTION = model(
    "g (float[1,32,H,W] x) => (float[1,32,H,W] y) { [conv] y = Conv<pads = [1, 1, 1, 1]>(x, w) }",
    {"w": random(32, 32, 3, 3)},
)
PRODUCT = model(
    "g (float[N,256] x) => (float[N,256] y) { y = MatMul(x, w) }", {"w": random(256, 256)}
)


def image(size):
    return {"x": (1, 32, size, size)}


def tactic(**options):
    engine = build(CONVOLUTION, threads=1, **options)
    return next(
        layer.tactic for layer in engine.layers if "conv" in layer.origins and "Conv" in layer.type
    )


def test_profiles_outlast_saving(tmp_path):
    engine = build(CONVOLUTION, min_shapes=image(2), opt_shapes=[image(4), image(9)])
    engine.save(tmp_path / "e")
    expected = [{"x": ([1, 32, 2, 2], [1, 32, n, n], [1, 32, n, n])} for n in (4, 9)]
    assert engine.profiles == ingot.Engine.load(tmp_path / "e").profiles == expected
    assert build(CONVOLUTION).profiles == [{}]


def test_a_layers_tactic_serves_all_profiles():
    small, large = tactic(opt_shapes=image(1)), tactic(opt_shapes=image(56))
    assert small != large
    both = tactic(opt_shapes=[image(1), image(56)])
    assert both == tactic(opt_shapes=[image(56), image(1)])
    assert tactic(opt_shapes=[image(1)] + 40 * [image(56)]) == large
    assert tactic(opt_shapes=[image(56)] + 40 * [image(1)]) == small


def test_each_profile_is_timed(tmp_path):
    def tune(*rows, **options):
        shapes = [{"x": (count, 256)} for count in rows]
        check(
            PRODUCT, opt_shapes=shapes, timing_cache=tmp_path / "c", optimization_level=1, **options
        )

    tune(8, 32)
    tune(32, timing_policy="require")
    with pytest.raises(ingot.Error, match="no timing"):
        tune(8, 16, timing_policy="require")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"min_shapes": [image(1)], "max_shapes": 2 * [image(2)]}, "have 1 and 2 items"),
        ({"min_shapes": image(3), "opt_shapes": [image(4), image(2)]}, "profile 1: .*min <= opt"),
        ({"opt_shapes": 65 * [image(2)]}, "at most 64 profiles"),
        ({"workspace": -1}, "workspace is -1"),
    ],
)
def test_bad_profiles_are_refused(options, message):
    with pytest.raises(ingot.ArgumentError, match=message):
        build(CONVOLUTION, **options)


def test_the_command_runs_the_chosen_profile(here):
    flags = "--profile=1 --maxShapes=*:9x3 --optShapes=*:7x3 --minShapes=*:5x3"
    flags += " --profile=0 --optShapes=*:2x3 --saveEngine=e --dumpOptimizationProfile"
    result = here.run(*flags.split(), "--exportLayerInfo=l.json")
    assert messages(result.stderr) == [
        "Input '*' has no min or max shape, and takes the nearest that it has"
    ]
    assert "Model input x (profile 0): min=2x3, opt=2x3, max=2x3" in result.stdout
    assert "Model input b (profile 1): min=5x3, opt=7x3, max=9x3" in result.stdout
    profiles = here.json("l.json")["I/O Tensors"][0]["ProfileInfo"]
    assert [profile["MaxShape"] for profile in profiles] == [[2, 3], [9, 3]]
    assert here.outputs(source="--loadEngine=e")["y"].shape == (2, 3)
    assert here.outputs("--useProfile=1", source="--loadEngine=e")["y"].shape == (7, 3)
    assert_one_error(here.run("--useProfile=2", source="--loadEngine=e", status=1), "useProfile")


# ---- The workspace ----


def test_a_layer_gets_the_best_tactic_that_fits(caplog):
    options = {"opt_shapes": image(56)}
    assert tactic(**options, workspace=1 << 30) == tactic(**options)
    assert not caplog.messages
    assert tactic(**options, workspace=0) == "reference"
    (warning,) = caplog.messages
    least = int(re.search(r"node 'conv' needs (\d+)", warning)[1])
    assert tactic(**options, workspace=least - 1) == "reference"
    assert tactic(**options, workspace=least) not in {"reference", tactic(**options)}
    check(CONVOLUTION, **options, workspace=least, threads=1)


def test_the_workspace_holds_at_every_profiles_largest_shape(caplog):
    proto = model("g (float[9,4] x, int64[N] i) => (float[N,4] y) { y = Gather(x, i) }")
    options = {"opt_shapes": {"i": (10,)}, "workspace": 1000}
    assert build(proto, **options).layers[-1].tactic != "reference"
    larger = [{"i": (10,)}, {"i": (1000,)}]
    assert build(proto, **options, max_shapes=larger).layers[-1].tactic == "reference"
    assert "needs 8000" in caplog.text


@pytest.mark.parametrize(
    ("flag", "size"),
    [
        ("--workspace=0.0005", 524),
        ("--workspace=100b", 100),
        ("--memPoolSize=dlaSRAM:1,workspace:0.5K", 512),
        ("--memPoolSize=workspace:1KiB", 1024),
        ("--workspace=1", None),
        ("--memPoolSize=workspace:4096MiB", None),
        ("--memPoolSize=workspace:4GB", None),
    ],
)
def test_sizes_mean_what_they_say(here, flag, size):
    here.save(CONVOLUTION)
    result = here.run(flag, "--shapes=x:1x32x8x8", "--builderOptimizationLevel=0", "--cpuThreads=1")
    assert re.findall(r"workspace of (\d+) bytes", result.stderr) == ([str(size)] if size else [])
    assert ("no effect on any pool but" in result.stdout) == ("dla" in flag)
