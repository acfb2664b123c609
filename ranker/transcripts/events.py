"""What happened in a session, in the same terms for every host."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Said:
    role: str  # user or assistant
    text: str


@dataclass(frozen=True)
class Call:
    id: str
    tool: str
    arguments: dict[str, Any]


@dataclass(frozen=True)
class Output:
    call_id: str
    text: str
    is_error: bool


@dataclass(frozen=True)
class Compacted:
    summary: str


@dataclass(frozen=True)
class Injected:
    """Text that a hook or an extension showed to the model, such as a hint."""

    text: str


Event = Said | Call | Output | Compacted | Injected


def text_of(content: object) -> str:
    """Both hosts write a message's content as a string, or as a list of parts."""
    if isinstance(content, list):
        texts = (part.get("text") if isinstance(part, dict) else part for part in content)
        return "\n".join(text for text in texts if isinstance(text, str))
    return content if isinstance(content, str) else ""


def call_of(call_id: object, tool: object, arguments: object) -> Call:
    return Call(str(call_id), str(tool), arguments if isinstance(arguments, dict) else {})
