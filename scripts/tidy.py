"""Runs clang-tidy on every C file of a build folder, once each: kernels are built several times."""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path


def main(build: Path) -> int:
    commands = json.loads((build / "compile_commands.json").read_text(encoding="utf-8"))
    ours = {c["file"]: c for c in commands if not Path(c["file"]).is_relative_to(build.resolve())}
    database = build / "tidy"
    database.mkdir(exist_ok=True)
    (database / "compile_commands.json").write_text(json.dumps([*ours.values()]), encoding="utf-8")

    def passes(file: str) -> bool:
        command = ["clang-tidy", "--quiet", "-p", str(database), file]
        result = subprocess.run(command, capture_output=True, text=True, check=False)
        if result.returncode:
            print(result.stdout or result.stderr, flush=True)
        return result.returncode == 0

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return 0 if all(list(pool.map(passes, ours))) else 1


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
