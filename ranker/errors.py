"""What can go wrong with a model, wherever it runs."""

from memory_index.base import MemhintError


class ModelError(MemhintError):
    """A model cannot be fetched, loaded or run."""


class OutOfTimeError(ModelError):
    """The deadline came before the model was ready."""


class SlowStartError(OutOfTimeError):
    """Work that is done only once did not fit the deadline, and would be cut short by the next one too."""


class RuntimeSetupError(ModelError):
    """llama.cpp or the device is at fault, not the model's file."""


class DownloadError(ModelError):
    """The hub did not deliver, and the next run would only wait for the same failure."""


class BusyHubError(DownloadError):
    """The hub is over its limit or out of order, which passes in minutes."""
