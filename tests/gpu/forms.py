"""Runs the PTX forms of forms.txt on fixed operands, on a card or on the simulator.

forms.py RECORDING.npz     compares the simulator with what `make gpu-check` recorded
"""

import hashlib
import itertools
import os
import re
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np

HERE = Path(__file__).resolve().parent
THREADS = 128
OPERANDS = 12  # words for each thread; the results replace the first 8
Results = dict[str, np.ndarray]

EDGE_INTEGERS = [0, 1, 2, 31, 32, 0xFFFF, 2**31 - 1, 2**31, 2**32 - 2, 2**32 - 1]
EDGE_REALS = [0, -0.0, 1, -1, 0.5, 2.5, -3.5, 65520, 3e9, 1e-7, 1e-40, np.inf, -np.inf, np.nan]

ENTER = """.reg .b32 a0, a1, a2, a3, a4, a5, a6, a7, a8, a9, r0, r1, r2, r3, row;
.reg .b64 A, B, C, R, source; .reg .b16 h, hr; .reg .pred p;
cvta.to.global.u64 source, %0; mov.b32 row, %1;
ld.global.v4.b32 {a0, a1, a2, a3}, [source]; ld.global.v4.b32 {a4, a5, a6, a7}, [source+16];
ld.global.v2.b32 {a8, a9}, [source+32];
mov.b64 A, {a0, a1}; mov.b64 B, {a2, a3}; mov.b64 C, {a4, a5}; cvt.u16.u32 h, a0;
mov.b32 r0, 0; mov.b32 r1, 0; mov.b32 r2, 0; mov.b32 r3, 0; mov.b64 R, 0; mov.b16 hr, 0;
setp.ne.b32 p, r0, 0; st.shared.v4.b32 [row], {a0, a1, a2, a3}; bar.sync 0;"""
LEAVE = """bar.sync 0; st.global.v4.b32 [source], {r0, r1, r2, r3}; st.global.b64 [source+16], R;
cvt.u32.u16 r0, hr; selp.b32 r1, 1, 0, p; st.global.v2.b32 [source+24], {r0, r1};"""


@dataclass(frozen=True)
class Form:
    architecture: int
    kind: str
    ptx: str


def read_forms(architecture: int) -> list[Form]:
    forms = []
    for line in (HERE / "forms.txt").read_text(encoding="utf-8").splitlines():
        if line and not line.startswith("#"):
            first, kind, pattern = line.split(maxsplit=2)
            choices = [part.split("|") for part in re.split("[<>]", pattern)]
            forms += [Form(int(first), kind, "".join(c)) for c in itertools.product(*choices)]
    return [form for form in forms if form.architecture <= architecture]


def operands(form: Form) -> np.ndarray:
    """They come from a hash, since a recording outlives NumPy's random streams."""
    noise = hashlib.shake_128(form.ptx.encode()).digest(2 * THREADS * OPERANDS * 4)
    bits, choice = np.frombuffer(noise, "<u4").reshape(2, THREADS, OPERANDS)

    def with_edges(values: np.ndarray, edges: list) -> np.ndarray:
        return np.where(choice % 3 == 0, np.take(edges, choice // 3 % len(edges)), values)

    reals = with_edges(np.ldexp(bits.view("<i4"), (choice >> 27).astype(int) - 45), EDGE_REALS)
    # Sums of products of these are exact, in whatever order they are added.
    small = (bits % 17).astype("<f4") - 8
    if form.kind in ("half-fragments", "bf16-fragments"):
        pairs = np.stack([small, np.roll(small, 6, 1)], -1)
        upper = (pairs.view("<u4") >> 16).astype("<u2")
        halves = upper if form.kind == "bf16-fragments" else pairs.astype("<f2")
        return np.hstack([halves.view("<u4")[:, :6, 0], small[:, 6:].view("<u4")])
    words = {
        "integers": with_edges(bits, EDGE_INTEGERS).astype("<u4"),
        "floats": reals.astype("<f4"),
        "doubles": reals[:, : OPERANDS // 2] / 3,
        "rough": (0.01 + bits / 2**32 * 3).astype("<f4"),
        "tf32-fragments": small,
    }[form.kind]
    return words.view("<u4")


def source(forms: list[Form]) -> str:
    lines = [
        f"IG_KERNEL(0, {THREADS})(uint32_t *const words) {{",
        f"__shared__ uint4 rows[{THREADS}];",
        "uint32_t row = __cvta_generic_to_shared(rows + threadIdx.x);",
    ]
    for i, form in enumerate(forms):
        text = f"{{ {ENTER} {form.ptx}; {LEAVE} }}".replace("\n", " ").replace("; ", ";\\n")
        address = f"words + ({i * THREADS} + threadIdx.x) * {OPERANDS}"
        lines.append(f'asm volatile("{text}" : : "l"({address}), "r"(row) : "memory");')
    return "\n".join([*lines, "}"])


def run(build: Path, architecture: int, environment: dict[str, str]) -> Results:
    forms = read_forms(architecture)
    with tempfile.TemporaryDirectory() as folder:
        text, data = Path(folder, "forms.cu"), Path(folder, "words")
        text.write_text(source(forms), encoding="utf-8")
        np.stack([operands(form) for form in forms]).tofile(data)
        command = [build / "tests/run_kernel", text, str(THREADS), data, data]
        subprocess.run(command, env=environment, check=True, stdout=subprocess.DEVNULL)
        words = np.fromfile(data, "<u4").reshape(len(forms), THREADS, OPERANDS)
    return {form.ptx: words[i, :, :8] for i, form in enumerate(forms)}


def simulate(build: Path, architecture: int) -> Results:
    chosen = {"INGOT_TEST_REAL_GPU": "0", "INGOT_SIM_SM": str(architecture)}
    environment = {k: v for k, v in os.environ.items() if k != "CUDA_VISIBLE_DEVICES"}
    return run(build, architecture, environment | chosen)


def agree(form: Form, found: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """For each word. Any NaN equals any other, in the registers that hold reals."""
    same = found == wanted
    floats = [np.ascontiguousarray(words[:, 0]).view("<f4") for words in (found, wanted)]
    if form.kind == "rough":
        same[:, 0] = np.isclose(*floats, rtol=2e-6, atol=2e-6)
    if form.kind in ("floats", "doubles"):
        doubles = [np.ascontiguousarray(words[:, 4:6]).view("<f8") for words in (found, wanted)]
        same[:, 0] |= np.isnan(floats).all(0)
        same[:, 4:6] |= np.isnan(doubles).all(0)
    return same


def differences(architecture: int, simulated: Results, recorded: Results) -> list[str]:
    """A line for each form in both on which they differ."""
    lines = []
    for form in read_forms(architecture):
        if form.ptx not in recorded:
            continue
        found, wanted = simulated[form.ptx], recorded[form.ptx]
        for thread, word in np.argwhere(~agree(form, found, wanted))[:1]:
            given = " ".join(f"{bits:08x}" for bits in operands(form)[thread, :4])
            lines.append(
                f"`{form.ptx}` of {given}, thread {thread}, word {word}: the simulator gives"
                f" {found[thread, word]:08x}, and the card {wanted[thread, word]:08x}"
            )
    return lines


def save(path: Path, architecture: int, results: Results) -> None:
    words = np.stack(list(results.values()))
    np.savez_compressed(path, architecture=architecture, forms=list(results), words=words)


def compare_with_recording(build: Path, path: Path) -> list[str]:
    with np.load(path) as recording:
        architecture = int(recording["architecture"])
        recorded = dict(zip(recording["forms"], recording["words"], strict=True))
    return differences(architecture, simulate(build, architecture), recorded)


if __name__ == "__main__":
    folder = Path(os.environ.get("INGOT_BUILD", "build"))
    sys.exit("\n".join(compare_with_recording(folder, Path(sys.argv[1]))) or 0)
