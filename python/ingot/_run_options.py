"""Options for single runs, through which another thread can stop them."""

from typing import Any

from . import _native
from ._arguments import wrong


class RunOptions:
    """As in ONNX Runtime. Many runs may share one."""

    def __init__(self) -> None:
        self.log_severity_level = -1
        self.logid = ""
        self._terminate = False
        self._running: set[object] = set()  # filled and emptied by the extension

    def add_run_config_entry(self, key: str, value: str) -> None:
        """Such entries tune ONNX Runtime itself, and have no effect."""

    @property
    def terminate(self) -> bool:
        """While it is set, runs with these options raise `Error`, also those in progress."""
        return self._terminate

    @terminate.setter
    def terminate(self, value: bool) -> None:
        self._terminate = bool(value)
        if value:
            _native.stop(self._running)


def own_options(options: Any) -> RunOptions | None:
    """ONNX Runtime's own RunOptions can refuse a run, but not stop it."""
    if options is None or isinstance(options, RunOptions):
        return options
    if not hasattr(options, "terminate"):
        raise wrong("the argument after the inputs", options, "RunOptions")
    own = RunOptions()
    own.terminate = options.terminate
    return own
