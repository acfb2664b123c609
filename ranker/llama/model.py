"""A loaded GGUF: its weights, its metadata, its tokeniser and its chat template."""

import ctypes
import os
import re
import time
from collections.abc import Callable
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import Any

from memory_index.base import NO_DEADLINE, Closing, Deadline
from ranker.errors import ModelError, OutOfTimeError
from ranker.llama.devices import has_room_to_repack
from ranker.llama.runtime import configure, library, take_errors

# llama.cpp's pre-tokenisers recurse once per character of a run, and its merges are quadratic in a word.
_LONG_RUN = re.compile(r"\S{256}|\s{256}")
SLOT = "\ue000"  # a private-use character, which no template trims or escapes
_ANSWER = "\ue001"


class Model(Closing):
    def __init__(self, path: Path, gpu: bool = False, deadline: Deadline = NO_DEADLINE) -> None:
        self.path, began = path, time.perf_counter()
        self._llama = llama = library()
        self.on_gpu: bool = gpu and llama.llama_supports_gpu_offload()
        in_time = llama.llama_progress_callback(lambda *_: not deadline.passed)
        params = llama.llama_model_default_params()
        configure(params, n_gpu_layers=-1 if self.on_gpu else 0, progress_callback=in_time)
        no_devices = (ctypes.c_void_p * 1)()
        if not self.on_gpu:  # even with no layer there, a listed GPU would get a context and its memory
            configure(params, devices=ctypes.addressof(no_devices), use_extra_bufts=has_room_to_repack(path))
        take_errors()
        self.handle = llama.llama_model_load_from_file(os.fsencode(path), params)
        if not self.handle:
            raise self._load_error(deadline)
        self.load_seconds = time.perf_counter() - began
        self._vocabulary = llama.llama_model_get_vocab(self.handle)
        if llama.llama_vocab_type(self._vocabulary) == llama.LLAMA_VOCAB_TYPE_NONE:
            self.close()
            raise ModelError(f"{path} has no tokeniser, so it cannot read text.")
        self.architecture = self.metadata("general.architecture")
        self.context_length: int = llama.llama_model_n_ctx_train(self.handle)
        self.vocabulary_size: int = llama.llama_vocab_n_tokens(self._vocabulary)
        self.width: int = llama.llama_model_n_embd_out(self.handle)
        self.parameters: int = llama.llama_model_n_params(self.handle)
        self.is_recurrent = llama.llama_model_is_hybrid(self.handle) or llama.llama_model_is_recurrent(self.handle)
        self.is_encoder = self.setting("attention.causal") == "false" or llama.llama_model_has_encoder(self.handle)
        self.has_rank_head = int(self.setting("pooling_type") or 0) == llama.LLAMA_POOLING_TYPE_RANK

    def _load_error(self, deadline: Deadline) -> ModelError:
        if deadline.passed:
            return OutOfTimeError(f"loading {self.path.name} did not fit the deadline")
        reason = take_errors()
        if unknown := re.search("unknown model architecture: '(.*?)'", reason):
            return ModelError(
                f"{self.path} has the architecture '{unknown[1]}', which llama-cpp-python {self._llama.__version__} "
                "does not know. Upgrade memhint, which brings a newer llama.cpp, or choose another model."
            )
        return ModelError(f"Cannot load {self.path}: {reason}")

    def close(self) -> None:
        if self.handle:
            self._llama.llama_model_free(self.handle)
            self.handle = None

    def metadata(self, key: str) -> str:
        buffer = ctypes.create_string_buffer(512)
        self._llama.llama_model_meta_val_str(self.handle, key.encode(), buffer, len(buffer))
        return buffer.value.decode(errors="replace")

    def setting(self, key: str) -> str:
        return self.metadata(f"{self.architecture}.{key}")

    @property
    def chat_template(self) -> str | None:
        source = self._llama.llama_model_chat_template(self.handle, None)
        return source.decode(errors="replace") if source else None

    @property
    def classifier_labels(self) -> list[str]:
        count = self._llama.llama_model_n_cls_out(self.handle)
        return [(self._llama.llama_model_cls_label(self.handle, at) or b"").decode() for at in range(count)]

    def special_text(self, name: str) -> str:
        """Spell the `bos` or `eos` token."""
        token = getattr(self._llama, f"llama_vocab_{name}")(self._vocabulary)
        return self._spelling(token) if token >= 0 else ""

    def with_bos(self, tokens: list[int]) -> list[int]:
        bos = self._llama.llama_vocab_bos(self._vocabulary)
        wanted = self._llama.llama_vocab_get_add_bos(self._vocabulary) and bos >= 0
        return [bos, *tokens] if wanted and tokens[:1] != [bos] else tokens

    def ends_generation(self, token: int) -> bool:
        return bool(self._llama.llama_vocab_is_eog(self._vocabulary, token))

    def tokenise_markup(self, text: str) -> list[int]:
        """Tokenise a template's own text, in which chat markers are meant as markers."""
        return self._tokenise(text, markup=True)

    def tokenise(self, text: str) -> list[int]:
        """Tokenise text from outside, which never yields a chat marker, whatever it spells."""
        cuts = [0, *(run.end() for run in _LONG_RUN.finditer(text)), len(text)]
        tokens = [token for start, end in pairwise(cuts) for token in self._tokenise(text[start:end])]
        # llama.cpp matches user-defined markers such as <think> even when told not to parse special tokens.
        markers = {token: self._spelled_out(token) for token in set(tokens) if self._is_marker(token, text)}
        return [plain for token in tokens for plain in markers.get(token, [token])]

    def detokenise_markup(self, tokens: list[int]) -> str:
        return self.detokenise(tokens, markers=True)

    def detokenise(self, tokens: list[int], markers: bool = False) -> str:
        buffer = ctypes.create_string_buffer(256)
        data = b""
        for token in tokens:
            size = self._llama.llama_token_to_piece(self._vocabulary, token, buffer, len(buffer), 0, markers)
            data += buffer.raw[: max(0, size)]
        return data.decode(errors="ignore")

    def _is_marker(self, token: int, text: str) -> bool:
        kinds = self._llama.LLAMA_TOKEN_ATTR_USER_DEFINED | self._llama.LLAMA_TOKEN_ATTR_CONTROL
        if not self._llama.llama_vocab_get_attr(self._vocabulary, token) & kinds:
            return False
        # BERT's [UNK] is a control token too, but it stands for other text.
        spelling = self._spelling(token)
        return spelling.startswith(("<", "[")) and spelling in text

    def _spelled_out(self, token: int) -> list[int]:
        spelling = self._spelling(token)
        return [part for part in self._tokenise(spelling[0]) + self._tokenise(spelling[1:]) if part != token]

    def _spelling(self, token: int) -> str:
        return str(self._llama.llama_vocab_get_text(self._vocabulary, token).decode(errors="replace"))

    def _tokenise(self, text: str, markup: bool = False) -> list[int]:
        data = text.replace("\0", " ").encode(errors="replace")
        room = len(data) + 8
        while True:
            tokens = (ctypes.c_int32 * room)()
            count = self._llama.llama_tokenize(self._vocabulary, data, len(data), tokens, room, False, markup)
            if count >= 0:
                return list(tokens[:count])
            room = -count


def chat_messages(turns: list[str]) -> list[dict[str, str]]:
    """Give the turns to the user and the assistant in turn. There is no system turn, as some templates reject one."""
    return [{"role": ("user", "assistant")[at % 2], "content": turn} for at, turn in enumerate(turns)]


def render_chat(model: Model, turns: list[str]) -> str:
    """Render the turns up to where the assistant answers, with thinking off."""
    source = model.chat_template
    if not source:
        return "".join(f"{turn}\nAnswer:\n" if at % 2 == 0 else f"{turn}\n\n" for at, turn in enumerate(turns))
    library()
    from llama_cpp.llama_chat_format import Jinja2ChatFormatter

    formatter: Any = Jinja2ChatFormatter

    def render(turns: list[str]) -> str:
        try:
            template = formatter(source, eos_token=model.special_text("eos"), bos_token=model.special_text("bos"))
            return str(template(messages=chat_messages(turns), enable_thinking=False).prompt)
        except Exception as error:  # the template is a program from the model file, and may raise anything
            raise ModelError(f"The chat template of {model.path.name} failed: {error}") from error

    text = up_to_the_answer(render, turns)
    if text.count(SLOT) != "".join(turns).count(SLOT):
        raise ModelError(f"The chat template of {model.path.name} drops or repeats the user's text.")
    return text


def up_to_the_answer(render: Callable[[list[str]], str], turns: list[str]) -> str:
    """Render a prompt whose next token is the answer, though its template may stop at a channel or a thinking block."""
    prompt = render(turns)
    with suppress(ModelError):
        # An earlier answer shows what stands between the two.
        answered, found, _ = render([*turns, _ANSWER, "?"]).partition(_ANSWER)
        if found and answered.startswith(prompt):
            prompt = answered.rstrip(" ")  # a space belongs to the word after it
    return f"{prompt.rstrip()}\n\n</think>\n\n" if prompt.rstrip().endswith("<think>") else prompt
