"""The data under `models/`: which models memhint knows by name, and how each is used."""

import tomllib
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, Literal

# Models sold as 4B have 3.8 to 4.4 billion parameters.
_LARGE_PARAMETERS = 3_700_000_000


@dataclass(frozen=True)
class ModelSource:
    name: str
    repository: str
    revision: str = "main"
    file: str | None = None  # a ready GGUF; without one the checkpoint is converted
    quantisation: str = "Q8_0"
    licence: str = ""
    megabytes: int = 0
    state_prefix: str = ""  # what an embedder wants in front of each kind of text
    passage_prefix: str = ""


@dataclass(frozen=True)
class Profile:
    """How much a judge is asked, and how much it is believed."""

    readout: Literal["likelihood", "reranker", "yes-no", "noul"]
    shortlist: int
    state_tokens: int = 4096
    note_tokens: int = 224
    rounds: bool = False  # its scores, so that equal ones show no fault
    weight: float = 0.05  # of its standardised score, where it does not lead
    leads: bool = False  # it orders the shortlist and decides silence
    provenance: Literal["measured", "published", "unmeasured"] = "unmeasured"  # of its weight


@dataclass(frozen=True)
class Catalogue:
    judges: dict[str, ModelSource]
    embedders: dict[str, ModelSource]
    profiles: dict[str, Profile]
    families: dict[str, Profile]
    default_judges: list[str]
    default_embedder: str

    def family(self, parameters: int | None, is_reranker: bool) -> str:
        if is_reranker:
            return "reranker"
        return "small" if parameters and parameters < _LARGE_PARAMETERS else "large"

    def find(self, spec: str) -> ModelSource | None:
        """Look up by catalogue name or by repository."""
        sources = [*self.judges.values(), *self.embedders.values()]
        return next((source for source in sources if spec.lower() in (source.name, source.repository.lower())), None)


def data_path(name: str) -> Path:
    """The wheel holds the data inside this package; a checkout holds it beside."""
    package = Path(__file__).parents[1]
    return (package if (package / "models").is_dir() else package.parent) / "models" / name


@cache
def read_data(name: str) -> dict[str, Any]:
    return tomllib.loads(data_path(name).read_text(encoding="utf-8"))


@cache
def catalogue() -> Catalogue:
    data = read_data("catalogue.toml")
    judges, embedders = (
        {
            name: ModelSource(name, **{key: value for key, value in entry.items() if key != "profile"})
            for name, entry in data[role].items()
        }
        for role in ("judges", "embedders")
    )
    return Catalogue(
        judges,
        embedders,
        profiles={name: Profile(**entry["profile"]) for name, entry in data["judges"].items()},
        families={name: Profile(**entry) for name, entry in data["families"].items()},
        default_judges=data["default_judges"],
        default_embedder=data["default_embedder"],
    )
