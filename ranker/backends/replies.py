"""What a model's provider says, whether memhint or the agent asked it."""

import re
from typing import NamedTuple

from memory_index.base.text import one_line
from memory_index.redaction import redact

REFUSAL_CHARACTERS = 20_000


class Completion(NamedTuple):
    text: str
    tokens: int  # that the request cost, if the provider tells
    is_cut_off: bool  # at its token limit


def explain(refusal: str, instead: str | None) -> str:
    """Quote a refusal, unless there is something to say instead. That of a key often holds part of the key."""
    if re.search("FreeTierError|OpenCode's free tier can only", refusal):
        return "OpenCode's free tier takes no requests but its own agent's. Choose a paid model, or another judge."
    return instead or one_line(redact(refusal[:REFUSAL_CHARACTERS]), 240)
