"""What the name of a model in a setting or a flag stands for."""

import os
import re
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from urllib.parse import unquote, urlsplit

from memory_index.base.paths import expand_home
from ranker.errors import ModelError
from ranker.hub.catalogue import ModelSource, catalogue

CHAT = "/chat/completions"
GENERAL_KEY = "MEMHINT_API_KEY"
_LOOPBACK = ("localhost", "127.0.0.1", "::1")
_REPOSITORY = re.compile(r"(?P<repository>\w[\w.-]*/\w[\w.-]*)(?::(?P<file>[\w./-]+))?")
_NO_SECRETS = f"A server's URL needs a host, and no password or query. A key goes in {GENERAL_KEY}."


class Keyword(StrEnum):
    NONE = "none"
    DEFAULT = "default"


@dataclass(frozen=True)
class Server:
    """A spec of the form `URL` or `URL#model`."""

    origin: str
    host: str
    port: int
    path: str
    model: str
    login: tuple[str, str] | None = field(default=None, repr=False)  # only a describer may have one

    @property
    def url(self) -> str:
        return self.origin + self.path + (f"#{self.model}" if self.model else "")

    @property
    def api_base(self) -> str:
        """Give the path that an OpenAI-compatible server's endpoints begin with."""
        return self.path.removesuffix(CHAT) if self.path.endswith(("/v1", CHAT)) else f"{self.path}/v1"

    @property
    def is_local(self) -> bool:
        return self.host in _LOOPBACK


@dataclass(frozen=True)
class Unusable:
    """Text that names no model. A config that holds one still opens, and its reason is told when it is needed."""

    reason: str


ModelSpec = Keyword | ModelSource | Path | Server | Unusable


def parse_spec(text: str, may_hold_login: bool = False) -> ModelSpec:
    if text in tuple(Keyword):
        return Keyword(text)
    if source := catalogue().find(text):
        return source
    if _is_url(text):
        return _parse_url(text, may_hold_login)
    if text and os.path.exists(path := expand_home(text)):  # noqa: PTH110 - Path.exists raises for some names
        return path.absolute()
    named = _REPOSITORY.fullmatch(text)
    if named and not named["repository"].lower().endswith(".gguf"):
        return ModelSource(text, named["repository"], file=named["file"])
    return Unusable(
        f"There is no model '{text}'. Name a GGUF file, a Hugging Face repository (owner/name), a checkpoint folder, "
        f"or one of: {', '.join(catalogue().judges)}."
    )


def _is_url(text: str) -> bool:
    return text.lower().startswith(("http://", "https://"))


def _parse_url(text: str, may_hold_login: bool) -> Server | Unusable:
    try:
        parts = urlsplit(text)
        port = parts.port or (443 if parts.scheme == "https" else 80)
    except ValueError:
        return Unusable("The server's URL is not valid. It should look like http://127.0.0.1:8080.")
    if ("@" in parts.netloc and not may_hold_login) or parts.query or not parts.hostname:
        return Unusable(_NO_SECRETS)
    origin = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}"
    login = (unquote(parts.username), unquote(parts.password or "")) if parts.username else None
    return Server(origin, parts.hostname, port, parts.path.rstrip("/"), parts.fragment, login)


def redacted(text: str) -> str:
    """Take any login or query out of a spec. Whatever stores a spec or passes it on calls this first."""
    if not _is_url(text) or isinstance(_parse_url(text, may_hold_login=False), Server):
        return text
    server = _parse_url(text, may_hold_login=True)
    return server.url if isinstance(server, Server) else "http://"


def same_server(one: ModelSpec, other: ModelSpec) -> bool:
    if not (isinstance(one, Server) and isinstance(other, Server)):
        return False
    return one.port == other.port and (one.host == other.host or (one.is_local and other.is_local))


def local_model(spec: ModelSpec) -> ModelSource | Path:
    """Insist on a model that runs in this process."""
    if isinstance(spec, ModelSource | Path):
        return spec
    if isinstance(spec, Server):
        raise ModelError(f"{spec.url} is a server, and only local models can do this job. Name a GGUF file instead.")
    raise ModelError(spec.reason if isinstance(spec, Unusable) else f"There is no model '{spec}'. Name one.")


def require_model(text: str | None) -> None:
    """Refuse a judge that is no model at all. A model that merely fails to run gives a fallback instead."""
    spec = Keyword.NONE if text is None else parse_spec(text)
    if isinstance(spec, Unusable):
        raise ModelError(spec.reason)
    if isinstance(spec, Path) and not spec.is_dir():
        require_gguf(spec)


def require_gguf(path: Path) -> None:
    try:
        if not path.is_file():
            raise ModelError(f"There is no model file at {path}.")
        with path.open("rb") as file:
            if file.read(4) != b"GGUF":
                raise ModelError(f"{path} is not a GGUF model file.")
    except OSError as error:
        raise ModelError(f"Cannot read {path}: {error.strerror}.") from error
