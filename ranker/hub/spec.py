"""Models by name: those in `models/catalogue.toml`, and whatever else a setting or a flag may stand for."""

import ipaddress
import os
import re
import tomllib
from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import cache
from pathlib import Path
from typing import Any, Literal
from urllib.parse import unquote, urlsplit

from memory_index.base.text import expand_home
from ranker.errors import ModelError

# Models sold as 4B have 3.8 to 4.4 billion parameters, and those sold as 20B have from 19.
_MEDIUM_PARAMETERS, _LARGE_PARAMETERS = 3_700_000_000, 18_000_000_000
Provenance = Literal["measured", "published", "unmeasured"]  # where the trust in a judge comes from
ReadoutName = Literal["likelihood", "reranker", "yes-no", "noul", "list"]
AGENT = "agent"
CHAT = "/chat/completions"
GENERAL_KEY = "MEMHINT_API_KEY"
COMMIT = re.compile("[0-9a-f]{40}")
_REPOSITORY = re.compile(r"(?P<repository>\w[\w.-]*/\w[\w.-]*)(?::(?P<file>[\w./-]+))?")
_ADDRESS = re.compile(r"(?:localhost|\d+(?:\.\d+){3}|(?:[\w.-]+|\[[\w:]+\]):\d{2,5})(?:[/#]\S*)?")
_SIZE = re.compile(r"(?<![\d.])(?:(\d+)x)?(\d+(?:\.\d+)?)([bm])(?![a-z\d])", re.IGNORECASE)
_NO_SECRETS = f"A server's URL needs a host, and no password or query. A key goes in {GENERAL_KEY}."


@dataclass(frozen=True)
class ModelSource:
    name: str
    repository: str
    revision: str = "main"
    file: str | None = None  # a ready GGUF; without one the checkpoint is converted
    sha256: str = ""  # of that file
    quantisation: str = "Q8_0"
    licence: str = ""
    megabytes: int = 0
    family: str = ""  # of a judge
    provenance: Provenance = "unmeasured"
    state_prefix: str = ""  # what an embedder wants in front of each kind of text
    passage_prefix: str = ""
    unrelated_cosine: float = 0  # an embedder's mean for a request and a passage on another subject
    is_multilingual: bool = False

    @property
    def commit(self) -> str | None:
        return self.revision if COMMIT.fullmatch(self.revision) else None


@dataclass(frozen=True)
class Profile:
    """How much a judge is asked, and how much it is believed."""

    readout: ReadoutName
    shortlist: int
    weight: float = 0  # the cautious one: log-odds for each standard deviation of its scores
    state_tokens: int = 4096
    note_tokens: int = 224
    is_capable: bool = False  # of answering a question, where a small model only gives likelihoods
    is_strong: bool = False  # so it gets the shipped weights, and can say that no note helps
    provenance: Provenance = "unmeasured"

    @property
    def state_characters(self) -> int:
        """Estimate how long a state may be before the judge cuts it."""
        return 3 * self.state_tokens


@dataclass(frozen=True)
class Catalogue:
    judges: dict[str, ModelSource]
    embedders: dict[str, ModelSource]
    profiles: dict[str, Profile]
    families: dict[str, Profile]
    default_judge: str
    default_embedder: str

    def family(self, parameters: int | None, is_reranker: bool) -> str:
        if is_reranker:
            return "reranker"
        if not parameters or parameters >= _LARGE_PARAMETERS:  # hosted models do not tell their size
            return "large"
        return "medium" if parameters >= _MEDIUM_PARAMETERS else "small"

    def find(self, spec: str) -> ModelSource | None:
        """Look up by catalogue name or by repository."""
        sources = [*self.judges.values(), *self.embedders.values()]
        return next((source for source in sources if spec.lower() in (source.name, source.repository.lower())), None)


def parameters_in(name: str) -> int | None:
    """Read a model's size from a name such as `qwen3:0.6b`. That of `Qwen3-30B-A3B` is the larger one."""
    sizes = [
        int(times or 1) * float(size) * (1e9 if unit in "bB" else 1e6) for times, size, unit in _SIZE.findall(name)
    ]
    # `1m` is the length of a context.
    return max((int(size) for size in sizes if size > 2e7), default=None)


def data_path(name: str) -> Path:
    """Find a data file: the wheel holds it inside this package, and a checkout beside it."""
    package = Path(__file__).parents[1]
    return (package if (package / "models").is_dir() else package.parent) / "models" / name


@cache
def read_data(name: str) -> dict[str, Any]:
    return tomllib.loads(data_path(name).read_text(encoding="utf-8"))


@cache
def catalogue() -> Catalogue:
    data = read_data("catalogue.toml")
    roles = ("judges", "embedders")
    families = {name: Profile(**entry) for name, entry in data["families"].items()}
    judges, embedders = ({name: ModelSource(name, **data[role][name]) for name in data[role]} for role in roles)
    profiles = {name: replace(families[one.family], provenance=one.provenance) for name, one in judges.items()}
    return Catalogue(judges, embedders, profiles, families, data["default_judge"], data["default_embedder"])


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
    may_load: bool = False  # the agent is about to load this very model

    @property
    def url(self) -> str:
        return self.origin + self.path + (f"#{self.model}" if self.model else "")

    @property
    def api_base(self) -> str:
        """Give the path that an OpenAI-compatible server's endpoints begin with."""
        return self.path.removesuffix(CHAT) if self.path.endswith(("/v1", CHAT)) else f"{self.path}/v1"

    @property
    def is_local(self) -> bool:
        try:
            address = ipaddress.ip_address(self.host)
        except ValueError:
            return f".{self.host}".endswith(".localhost")
        return address.is_loopback or address.is_unspecified


@dataclass(frozen=True)
class Agent:
    """The model that the host runs, or with `agent#model` another of the same provider."""

    model: str = ""


@dataclass(frozen=True)
class Unusable:
    """Text that names no model. A config that holds one still opens, and its reason is told when it is needed."""

    reason: str


ModelSpec = Keyword | ModelSource | Path | Server | Agent | Unusable


def parse_spec(text: str, may_hold_login: bool = False) -> ModelSpec:
    if text in tuple(Keyword):
        return Keyword(text)
    if text.partition("#")[0] == AGENT:
        return Agent(text.partition("#")[2])
    if source := catalogue().find(text):
        return source
    if _is_url(text):
        return _parse_url(text, may_hold_login)
    if text and os.path.exists(path := expand_home(text)):  # noqa: PTH110 - Path.exists raises for some names
        return path.absolute()
    named = _REPOSITORY.fullmatch(text)
    if named and not named["repository"].lower().endswith(".gguf"):
        return ModelSource(text, named["repository"], file=named["file"])
    if _ADDRESS.fullmatch(text):
        return Unusable(f"There is no model '{text}'. For a server, give its whole URL: http://{text}")
    return Unusable(
        f"There is no model '{text}'. Name a server's URL (http://127.0.0.1:9931), a GGUF file, a Hugging Face "
        f"repository (owner/name), a checkpoint folder, or one of: {', '.join(catalogue().judges)}."
    )


def _is_url(text: str) -> bool:
    return text.lower().startswith(("http://", "https://"))


def _parse_url(text: str, may_hold_login: bool) -> Server | Unusable:
    try:
        parts = urlsplit(text)
        port = parts.port or (443 if parts.scheme == "https" else 80)
    except ValueError:
        return Unusable("The server's URL is not valid. It should look like http://127.0.0.1:9931.")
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
    if isinstance(spec, Agent):
        raise ModelError("The agent's own model can only judge. Name another for this job.")
    raise ModelError(spec.reason if isinstance(spec, Unusable) else f"There is no model '{spec}'. Name one.")


def require_model(text: str | None) -> None:
    """Refuse a judge that is no model at all. One that merely fails to run leaves the ranking to search."""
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
