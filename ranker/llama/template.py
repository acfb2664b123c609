"""A model's own chat template, rendered around the places where outside text will go."""

from datetime import datetime
from typing import NoReturn

from ranker.llama import ModelError
from ranker.llama.model import Model

SLOT = "\ue000"  # a private-use character, which no template trims or escapes


def _refuse(message: str) -> NoReturn:
    raise ValueError(message)


def render_chat(model: Model, turns: list[str]) -> str:
    """Alternating user and assistant turns, ending where the assistant answers, with thinking off.

    There is no system turn, because some templates reject one.
    """
    source = model.chat_template
    if not source:
        return "".join(f"{turn}\nAnswer:\n" if at % 2 == 0 else f"{turn}\n\n" for at, turn in enumerate(turns))

    from jinja2.sandbox import ImmutableSandboxedEnvironment

    sandbox = ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
    )
    try:
        text = sandbox.from_string(source).render(
            messages=[{"role": ("user", "assistant")[at % 2], "content": turn} for at, turn in enumerate(turns)],
            add_generation_prompt=True,
            enable_thinking=False,
            bos_token=model.special_text("bos"),
            eos_token=model.special_text("eos"),
            raise_exception=_refuse,
            strftime_now=datetime.now().strftime,
        )
    except Exception as error:  # the template is a program from the model file, and may raise anything
        raise ModelError(f"The chat template of {model.path.name} failed: {error}") from error
    if text.count(SLOT) != "".join(turns).count(SLOT):
        raise ModelError(f"The chat template of {model.path.name} drops or repeats the user's text.")
    return without_thinking(text)


def without_thinking(prompt: str) -> str:
    """Some templates open a thinking block whatever they are told."""
    return f"{prompt.rstrip()}\n\n</think>\n\n" if prompt.rstrip().endswith("<think>") else prompt
