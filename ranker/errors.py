"""What can go wrong with a model, wherever it runs."""

from memory_index.base.errors import MemhintError


class ModelError(MemhintError):
    """A model cannot be fetched, loaded or run."""


class OutOfTimeError(ModelError):
    """The deadline came before the model was ready."""


class RuntimeSetupError(ModelError):
    """llama.cpp or the device is at fault, not the model's file."""


class DownloadError(ModelError):
    def __init__(self, message: str, lasting: bool = True) -> None:
        super().__init__(message)
        self.lasting = lasting  # whether the next run would only wait for the same failure
