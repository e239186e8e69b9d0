"""The progress bar of a long build."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

Progress = Callable[[str, int, int], object]

_PATIENCE_SECONDS = 1.0
_REDRAW_SECONDS = 0.1
_WIDTH = 24
_CLEAR_LINE = "\r\x1b[K"


class _Bar:
    def __init__(self) -> None:
        self._due = time.monotonic() + _PATIENCE_SECONDS
        self._phase = ""  # of the last drawing

    def __call__(self, phase: str, done: int, total: int) -> None:
        if time.monotonic() < self._due and self._phase in ("", phase):
            return
        self._due, self._phase = time.monotonic() + _REDRAW_SECONDS, phase
        # A total of 0 is unknown.
        count = f"[{'#' * (_WIDTH * done // total):<{_WIDTH}}] {done}/{total}" if total else done
        print(f"{_CLEAR_LINE}ingot: {phase} {count}", end="", file=sys.stderr, flush=True)

    def erase(self) -> None:
        if self._phase:
            print(_CLEAR_LINE, end="", file=sys.stderr, flush=True)


@contextmanager
def reporter(progress: Progress | bool | None) -> Iterator[Progress | None]:
    """Gives the function for a build to call, if any."""
    if callable(progress):
        yield progress
    elif progress and sys.stderr and sys.stderr.isatty():
        bar = _Bar()
        try:
            yield bar
        finally:
            bar.erase()
    else:
        yield None
