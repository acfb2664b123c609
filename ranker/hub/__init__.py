"""Getting a model: its spec, the catalogue, downloads and conversion."""

from ranker.errors import DownloadError


class BusyHubError(DownloadError):
    """The hub is over its limit or out of order, which passes in minutes."""
