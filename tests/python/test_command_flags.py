"""The table of flags: notices, refusals, and all that is generated from it."""

import re
import subprocess
from pathlib import Path

import pytest
from commanding import assert_one_error, messages

IGNORED = """
    --explicitBatch --explicitPrecision --batch=1 --maxBatch=1 --runtimePlatform=WindowsAMD64
    --fp8 --int4 --minShapesCalib=x:1x3 --optShapesCalib=x:1x3 --maxShapesCalib=x:1x3
    --calibProfile=0 --sparsity=enable --versionCompatible --vc --allowWeightStreaming
    --weightStreamingBudget=50% --avgTiming=8 --minTiming=1 --maxTactics=-1
    --tacticSources=-CUDNN,+CUBLAS --preview=+anything --maxAuxStreams=2
    --tilingOptimizationLevel=1 --l2LimitForTiling=-1 --useRuntime=lean --leanDLLPath=lean.so
    --excludeLeanRuntime --tempdir=t --tempfileControls=in_memory:allow,temporary:deny --directIO
    --heuristic --nativeInstanceNorm --ni --noCompilationCache --pluginInstanceNorm --pi
    --monitorMemory --asyncFileReader --decomposableAttentions=a,b --tuneBuildRoutes=r
    --tuneBuildRouteFile=f --setBuildRoute=r --tuningSearch=full --tuningTimeOut=9
    --tuningCacheFile=f --tuningResultFile=f --saveAllEngines --useDLACore=0
    --layerDeviceTypes=add:DLA --uint8AsymmetricQuantizationDLA --adjustForDLA
    --reportCapabilityDLA --ignoreParsedPluginLibs --consistency --separateProfileRun
    --useManagedMemory --persistentCacheRatio=0.5 --allocationStrategy=runtime
"""
REFUSED = {
    "use --shapes": "--batch=4 --maxBatch=8",
    "convert the model to ONNX": "--deploy=f --model=f --output=y --uff=f --uffInput=x,3 --uffNHWC",
    "no weights are overwritten": "--sparsity=force",
    "rounded differently": "--distributiveIndependence",
    "build routes": "--dryRun --continue --helpBuildRoute",
    "--allowGPUFallback": "--useDLACore=0 --layerDeviceTypes=add:DLA",
    "DLA loadables": "--buildDLAStandalone",
    "standard operator": "--enablePluginOverride",
    "not certified": "--safe --restricted --safetyPlugins=f --dumpKernelText"
    " --remoteAutoTuningConfig=c",
    "--device=cpu": "--cpuOnly",
}


def flags_in(text):
    return set(re.findall(r"(?<![\w-])--[a-zA-Z]\w*", text))


def test_every_flag_is_in_some_test(command):
    tests = "".join(path.read_text() for path in Path(__file__).parent.glob("test_*.py"))
    assert flags_in(command("--help").stdout) - flags_in(tests) == set()


def test_ignored_flags_get_one_notice_and_change_nothing(here):
    usual = ("--builderOptimizationLevel=0", "--shapes=x:2x3", "--allowGPUFallback")
    assert "--allowGPUFallback has no effect" in here.run(*usual, "--saveEngine=plain").stdout
    result = here.run(*usual, "--saveEngine=flagged", *2 * IGNORED.split())
    noticed = re.findall(r"\[I\] (--\w+)\S* has no effect", result.stdout)
    assert sorted(noticed) == sorted(flags_in(IGNORED))
    assert result.stderr == ""
    assert (here.path / "plain").read_bytes() == (here.path / "flagged").read_bytes()


@pytest.mark.parametrize(
    ("flag", "reason"),
    [(flag, reason) for reason, flags in REFUSED.items() for flag in flags.split()],
)
def test_refused_flags_say_why(here, flag, reason):
    name = flag.partition("=")[0]
    assert_one_error(here.run(flag, status=1), rf"{name}\S* is not supported: .*{reason}")


def test_what_asks_for_nothing_is_not_refused(here):
    assert "no effect" not in here.run("--safe=false", "--useDLACore=-1").stdout


@pytest.mark.parametrize(
    ("flags", "line"),
    [
        ("--threads=4", "Multithreading: Enabled"),
        ("--threads=4", "--threads is a switch, so its number is not used"),
        ("--explicitBatch=8", "--explicitBatch has no effect: the batch is always explicit"),
        ("--fp16=Enable --bf16=disable", "Precision: FP32+TF32+FP16"),
        ("--duration=2ms --warmUp=0.003S", "Duration: 0.002s (+ 3ms warm up)"),
        ("--duration=0s --warmUp=1ms", "Duration: 0s (+ 1ms warm up)"),
        ("--shapes=x:2X3, --percentile=50,", "Input 'x': float32[2,3] from random values"),
        ("--inputIOFormats=fp16:chw,", "Input 'x': float16[1,3] from random values"),
        ("--calib= --shapes= --plugins=", "--calib= has no effect: its value is empty"),
    ],
)
def test_loose_values_that_trtexec_takes_are_read_as_meant(here, flags, line):
    assert line in messages(here.run(*flags.split()).stdout)


def test_help_and_version(command):
    text = command("--help").stdout
    assert "--loadInputs=FILES" in text
    assert "&&&&" not in text
    assert command("-h").stdout == text
    assert text + "&&&& PASSED" in command().stdout
    assert re.fullmatch(r"ingot \d+\.\d+\.\d+\n", command("--version").stdout)


def test_a_subcommand_lists_the_flags_that_it_takes(command):
    listed = flags_in(command("inspect", "--help").stdout)
    assert listed == {"--system", "--json", "--help", "--version"}
    assert_one_error(command("inspect", "--fp16", status=1), "not an option of 'ingot inspect'")
    assert_one_error(command("--system", status=1), "an option of 'ingot inspect' only")


def test_the_manual_has_every_flag(command):
    page = command("--generate=man").stdout
    assert page.startswith(".TH INGOT 1")
    plain = re.sub(r"\\f[BR]", "", page).replace(r"\-", "-")
    assert flags_in(plain) == flags_in(command("--help").stdout)


@pytest.mark.parametrize(
    ("words", "offered"),
    [
        ("ins", "inspect"),
        ("--saveE", "--saveEngine="),
        ("--fp16 --dumpO", "--dumpOutput --dumpOptimizationProfile"),
        ("inspect --s", "--system"),
        ("--accuracyAlgorithm = l", "l0 l1 l2 lInf"),
        ("check --for =", "tensorrt-7 tensorrt-8"),
        ("--onnx = m", ""),
    ],
)
def test_bash_completes_words(command, words, offered):
    script = command("--generate=bash").stdout
    script += f"COMP_WORDS=(ingot {words}) COMP_CWORD={len(words.split())}\n"
    script += 'compopt() { :; }; _ingot; echo "${COMPREPLY[*]}"'
    assert subprocess.check_output(["bash", "-c", script], text=True) == offered + "\n"


def test_zsh_is_given_each_option_as_one_word(command):
    script = "_arguments() { printf '%s\\n' \"$@\"; }\n" + command("--generate=zsh").stdout
    # Its quoting is that of any shell.
    options = subprocess.check_output(["bash", "-c", script], text=True).splitlines()
    assert "*--noTF32[Keep all the bits of float32 in a GPU's products]" in options
    assert "*--onnx=[Build an engine from this ONNX model]:FILE:_files" in options
    for option in options[:-1]:
        assert re.fullmatch(r"\*--?\w+=?\[(\\.|[^]:])+\](:[^:]+:[^:]+)?", option)
