"""Files from the Hugging Face hub. huggingface_hub no longer resumes a partial file (its issue 4196), so this does."""

import hashlib
import re
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from urllib.parse import quote

import httpx2
import huggingface_hub

from memory_index.base import Progress
from ranker.errors import BusyHubError, DownloadError, ModelError
from ranker.hub import shared
from ranker.hub.spec import COMMIT
from ranker.network import is_busy, open_client, with_retries

_RETRIES = 3
_CHUNK_BYTES = 2**20


class Hub:
    """One revision of one repository, reached with huggingface_hub's settings and token."""

    def __init__(self, repository: str, revision: str) -> None:
        self._repository = repository
        self.revision = revision
        self._settings = shared.hub_settings()
        self._endpoint = self._settings.ENDPOINT

    def list_files(self) -> list[str]:
        """List the files, and pin a branch name to its commit, so that they all come from one version."""
        url = f"/api/models/{self._repository}/revision/{self.revision}"
        with self._client() as client, closing(_get(client, url, {})) as reply:
            reply.raise_for_status().read()
            names = [sibling["rfilename"] for sibling in reply.json()["siblings"]]
            self.revision = reply.json()["sha"]
            # Both become paths on this disk.
            if not COMMIT.fullmatch(self.revision):
                raise ValueError("no commit")
            return [name for name in names if not re.search(r"(?:^|/)\.\.(?:/|$)|^/|[\\:]", name)]

    def download(self, name: str, target: Path, progress: Progress, sha256: str = "") -> str:
        """Download to `target`, which appears only when verified, and return its SHA-256. The caller holds its lock."""
        url = f"/{self._repository}/resolve/{self.revision}/{quote(name)}"
        partial = target.with_name(f"{target.name}.{self.revision[:12]}.part")
        with self._client() as client:
            target.parent.mkdir(parents=True, exist_ok=True)
            for attempt in range(_RETRIES + 1):
                try:
                    if (tag := self._complete(client, url, partial, progress)) is not None:
                        with partial.open("rb") as written:
                            digest = hashlib.file_digest(written, "sha256").hexdigest()
                        if digest == (sha256 or tag or digest):
                            partial.replace(target)
                            return digest
                    partial.unlink()
                except (httpx2.ReadError, httpx2.ReadTimeout, httpx2.RemoteProtocolError):
                    if attempt == _RETRIES or not partial.exists():
                        raise
        raise DownloadError(f"Cannot download {self._repository}: {name} does not match its checksum.")

    def _complete(self, client: httpx2.Client, url: str, partial: Path, progress: Progress) -> str | None:
        """Fetch what the partial file lacks, and return any SHA-256 that the hub tells. None if it is too long."""
        have = partial.stat().st_size if partial.exists() else 0
        with closing(_get(client, url, {"Range": f"bytes={have}-"} if have else {})) as reply:
            if reply.status_code == httpx2.codes.RANGE_NOT_SATISFIABLE and have:
                return None
            if reply.raise_for_status().status_code != httpx2.codes.PARTIAL_CONTENT:
                have = 0
            total = have + int(reply.headers.get("content-length", 0))
            with partial.open("ab" if have else "wb") as file:
                for chunk in reply.iter_bytes():
                    have += file.write(chunk)
                    if total > _CHUNK_BYTES:
                        progress(f"Downloading {self._repository}", have, total)
        # The hub's own tag for a large file is its SHA-256, also after a move within the hub. That of a CDN is not.
        own = [one.headers for one in (*reply.history, reply) if one.url.netloc == client.base_url.netloc]
        tags = [one.headers.get("x-linked-etag", "") for one in (*reply.history, reply)] + [own[-1].get("etag", "")]
        return next((found[1] for tag in tags if (found := re.fullmatch('"?([0-9a-f]{64})"?', tag))), "")

    @contextmanager
    def _client(self) -> Iterator[httpx2.Client]:
        failed = f"Cannot download {self._repository}"
        if self._settings.is_offline_mode():
            raise ModelError(f"{failed}: HF_HUB_OFFLINE is set.")
        headers = {"Accept-Encoding": "identity"}
        with suppress(OSError, ValueError):  # its file cannot be read
            token = None if self._settings.HF_HUB_DISABLE_IMPLICIT_TOKEN else huggingface_hub.get_token()
            if token and token.isascii() and token.isprintable():  # else an error would quote it
                headers["Authorization"] = f"Bearer {token}"
        timeout = httpx2.Timeout(self._settings.HF_HUB_DOWNLOAD_TIMEOUT, connect=10)
        try:
            with open_client(self._endpoint, headers=headers, timeout=timeout, follow_redirects=True) as hub:
                yield hub
        except httpx2.HTTPStatusError as error:
            status = error.response.status_code
            advice = " Check its name; a gated model needs `hf auth login`, or HF_TOKEN." if status == 401 else ""
            kind = BusyHubError if is_busy(error.response) else DownloadError
            raise kind(f"{failed}: {self._endpoint} answered {status}.{advice}") from error
        except (httpx2.HTTPError, httpx2.InvalidURL) as error:
            raise DownloadError(f"{failed}: no connection to {self._endpoint} ({error}).") from error
        except (ValueError, KeyError, TypeError) as error:
            raise DownloadError(f"{failed}: {self._endpoint} did not answer as a model hub does.") from error


def _get(client: httpx2.Client, url: str, headers: dict[str, str]) -> httpx2.Response:
    """Open a reply, which the caller closes."""
    reply = with_retries(lambda: client.send(client.build_request("GET", url, headers=headers), stream=True), _RETRIES)
    # A saved token may have expired, and a public model needs none.
    if reply.status_code == httpx2.codes.UNAUTHORIZED and client.headers.pop("Authorization", ""):
        reply.close()
        return _get(client, url, headers)
    return reply
