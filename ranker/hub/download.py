"""Files from the Hugging Face hub. huggingface_hub no longer resumes a partial file (its issue 4196), so this does."""

import hashlib
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import quote

import httpx

from memory_index.base import Progress
from ranker.errors import DownloadError, ModelError

_ATTEMPTS = 4
_CHUNK_BYTES = 2**20


class Hub:
    """One revision of one repository. Follows HF_ENDPOINT, HF_TOKEN, HF_HUB_OFFLINE and HF_HUB_DOWNLOAD_TIMEOUT."""

    def __init__(self, repository: str, revision: str) -> None:
        self._repository = repository
        self._revision = revision
        self._endpoint = (os.environ.get("HF_ENDPOINT") or "https://huggingface.co").rstrip("/")

    def list_files(self) -> list[str]:
        """List the files, and pin a branch name to its commit, so that they all come from one version."""
        with self._client() as client:
            reply = client.get(f"/api/models/{self._repository}/revision/{self._revision}").raise_for_status().json()
            self._revision = reply["sha"]
            return [sibling["rfilename"] for sibling in reply["siblings"]]

    def download(self, name: str, target: Path, progress: Progress) -> None:
        """Download to `target`, which appears only when whole and verified. The caller holds its lock."""
        if target.exists():
            return
        url = f"/{self._repository}/resolve/{self._revision}/{quote(name)}"
        partial = target.with_name(f"{target.name}.{self._revision[:12]}.part")
        with self._client() as client:
            for attempt in range(1, _ATTEMPTS + 1):
                try:
                    if self._complete(client, url, partial, progress):
                        partial.replace(target)
                        return
                    partial.unlink()
                except (httpx.ReadError, httpx.ReadTimeout, httpx.RemoteProtocolError):
                    if attempt == _ATTEMPTS or not partial.exists():
                        raise
        raise DownloadError(f"Cannot download {self._repository}: {name} does not match its checksum.")

    def _complete(self, client: httpx.Client, url: str, partial: Path, progress: Progress) -> bool:
        """Fetch what the partial file lacks. False if the result is not the hub's file."""
        have = partial.stat().st_size if partial.exists() else 0
        with client.stream("GET", url, headers={"Range": f"bytes={have}-"} if have else {}) as reply:
            if reply.status_code == httpx.codes.REQUESTED_RANGE_NOT_SATISFIABLE and have:
                return False
            if reply.raise_for_status().status_code != httpx.codes.PARTIAL_CONTENT:
                have = 0
            total = have + int(reply.headers.get("content-length", 0))
            with partial.open("ab" if have else "wb") as file:
                for chunk in reply.iter_bytes():
                    have += file.write(chunk)
                    if total > _CHUNK_BYTES:
                        progress(f"Downloading {self._repository}", have, total)
        # The hub's own tag for a large file is its SHA-256. That of the CDN behind a redirect is not.
        hub = (reply.history or [reply])[0].headers
        expected = (hub.get("x-linked-etag") or ("" if reply.history else hub.get("etag", ""))).strip('"')
        if not re.fullmatch("[0-9a-f]{64}", expected):
            return True
        with partial.open("rb") as written:
            return hashlib.file_digest(written, "sha256").hexdigest() == expected

    @contextmanager
    def _client(self) -> Iterator[httpx.Client]:
        failed = f"Cannot download {self._repository}"
        if os.environ.get("HF_HUB_OFFLINE", "").lower() in ("1", "true", "yes", "on"):
            raise ModelError(f"{failed}: HF_HUB_OFFLINE is set.")
        headers = {"Accept-Encoding": "identity"}
        if token := os.environ.get("HF_TOKEN"):
            headers["Authorization"] = f"Bearer {token}"
        read_seconds = 30.0
        with suppress(ValueError):
            read_seconds = float(os.environ.get("HF_HUB_DOWNLOAD_TIMEOUT", ""))
        timeout = httpx.Timeout(read_seconds, connect=10)
        try:
            with httpx.Client(base_url=self._endpoint, headers=headers, timeout=timeout, follow_redirects=True) as hub:
                yield hub
        except httpx.HTTPStatusError as error:
            raise DownloadError(f"{failed}: {self._endpoint} answered {error.response.status_code}.") from error
        except (httpx.HTTPError, httpx.InvalidURL, ImportError) as error:
            raise DownloadError(f"{failed}: no connection to {self._endpoint} ({error}).") from error
        except (ValueError, KeyError, TypeError) as error:
            raise DownloadError(f"{failed}: {self._endpoint} did not answer as a model hub does.") from error
