"""The package's exceptions."""


class Error(RuntimeError):
    """The base of every error that ingot raises."""


class ArgumentError(Error, ValueError):
    """An option, or an input of a run, is wrong."""


class ModelError(Error):
    """The model is not valid ONNX."""


class UnsupportedError(Error):
    """The model or the request needs something that ingot does not have."""


class EngineError(Error):
    """The engine file is damaged, or is not an engine."""


class FileError(Error, OSError):
    """A file cannot be read or written."""


class OutOfMemoryError(Error, MemoryError):
    """Memory ran out."""
