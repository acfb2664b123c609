"""A model's own chat template, rendered around the places where outside text will go."""

from ranker.errors import ModelError
from ranker.llama.model import Model
from ranker.llama.runtime import library

SLOT = "\ue000"  # a private-use character, which no template trims or escapes


def chat_messages(turns: list[str]) -> list[dict[str, str]]:
    """Give the turns to the user and the assistant in turn. There is no system turn, as some templates reject one."""
    return [{"role": ("user", "assistant")[at % 2], "content": turn} for at, turn in enumerate(turns)]


def render_chat(model: Model, turns: list[str]) -> str:
    """Render the turns up to where the assistant answers, with thinking off."""
    source = model.chat_template
    if not source:
        return "".join(f"{turn}\nAnswer:\n" if at % 2 == 0 else f"{turn}\n\n" for at, turn in enumerate(turns))
    formatter = library().llama_chat_format.Jinja2ChatFormatter
    try:
        render = formatter(source, eos_token=model.special_text("eos"), bos_token=model.special_text("bos"))
        text = render(messages=chat_messages(turns), enable_thinking=False).prompt
    except Exception as error:  # the template is a program from the model file, and may raise anything
        raise ModelError(f"The chat template of {model.path.name} failed: {error}") from error
    if text.count(SLOT) != "".join(turns).count(SLOT):
        raise ModelError(f"The chat template of {model.path.name} drops or repeats the user's text.")
    return without_thinking(text)


def without_thinking(prompt: str) -> str:
    """Some templates open a thinking block whatever they are told."""
    return f"{prompt.rstrip()}\n\n</think>\n\n" if prompt.rstrip().endswith("<think>") else prompt
