"""Checks that the source folders depend on each other in one direction only."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
# Each may include those before it, apart from the exceptions below.
ORDER = [
    *("base", "graph", "ops", "onnx", "passes", "backend"),
    *("cpu", "cuda", "runtime", "builder", "api"),
]
BACK_ENDS = {"cpu", "cuda"}


def allowed_folders() -> dict[Path, set[str]]:
    """Maps each folder to the folders of src/ that it may include."""
    allowed = {ROOT / "src" / name: set(ORDER[: i + 1]) for i, name in enumerate(ORDER)}
    for name in ("runtime", "builder"):
        allowed[ROOT / "src" / name] -= BACK_ENDS
    for name in BACK_ENDS:
        allowed[ROOT / "src" / name] -= BACK_ENDS - {name}
    allowed[ROOT / "src" / "tools"] = {*ORDER, "tools"}
    allowed[ROOT / "cli"] = allowed[ROOT / "python"] = {"tools"}
    allowed[ROOT / "include"] = allowed[ROOT / "examples"] = allowed[ROOT / "integrations"] = set()
    return allowed


def violations() -> Iterator[str]:
    allowed = allowed_folders()
    for folder in sorted((ROOT / "src").iterdir()):
        if folder not in allowed:
            yield f"{folder.relative_to(ROOT)} has no place in the order of folders"
    for folder, permitted in allowed.items():
        for file in sorted(folder.rglob("*.[ch]")):
            for included in re.findall(r'#include "([^"/]+)/', file.read_text(encoding="utf-8")):
                if included not in permitted:
                    yield f"{file.relative_to(ROOT)} may not include from {included}/"


if __name__ == "__main__":
    sys.exit("\n".join(violations()) or 0)
