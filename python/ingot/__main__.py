"""Runs a Python program with ingot in place of ONNX Runtime."""

import argparse
import os
import runpy
import shutil
import sys

from . import replace_onnxruntime


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m ingot", description=__doc__)
    parser.add_argument("-m", action="store_true", help="the program is a module")
    parser.add_argument("program", help="a script, or a Python command on the PATH")
    rest = parser.add_argument("arguments", nargs=argparse.REMAINDER, help="the program's own")
    rest.required = False
    given = parser.parse_args()
    replace_onnxruntime()
    sys.argv = [given.program, *given.arguments]
    if given.m:
        runpy.run_module(given.program, run_name="__main__", alter_sys=True)
        return
    script = given.program if os.path.isfile(given.program) else shutil.which(given.program)
    if not script:
        parser.error(f"there is no script or command {given.program!r}")
    with open(script, "rb") as file:
        if file.read(4) == b"\x7fELF":
            parser.error(f"{script} is a compiled program, expected a Python script")
    sys.path[0] = os.path.dirname(os.path.realpath(script))
    runpy.run_path(script, run_name="__main__")


if __name__ == "__main__":
    main()
