"""Keeps what an import compiles and no .pyc file holds: regular expressions, and the methods of dataclasses.

That is a quarter of a hook's time. Neither module offers a way in, so for the length of an import this stands in for
one private name in each. On a Python without those names, both compile as usual.
"""

import dataclasses
import marshal
import re
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from types import SimpleNamespace
from typing import Any

from ranker.hook.session_state import cache_folder

_COMPILER: Any = getattr(re, "_compiler", None)


@contextmanager
def kept(name: str) -> Iterator[None]:
    """Wrap imports alone: a pattern that is made later may hold the user's text."""
    if not hasattr(_COMPILER, "_sre"):
        yield
        return
    path = cache_folder() / "compiled" / f"{name}-{sys.implementation.cache_tag}-{sys.hexversion:x}.v1"
    known: dict[object, Any] = {}
    with suppress(OSError):
        data = path.read_bytes()
        if data[:4] == _checksum(data[4:]) and data[4:]:
            known = marshal.loads(data[4:])
    with _compiling(known) as used:
        yield
    if used.keys() - known.keys():
        from ranker import storage

        with suppress(OSError):
            data = marshal.dumps(used)
            storage.write_atomically(path, _checksum(data) + data, durable=False)


@contextmanager
def _compiling(known: dict[object, Any]) -> Iterator[dict[object, Any]]:
    used: dict[object, Any] = {}
    translate, engine = _COMPILER.compile, _COMPILER._sre

    def run(source: str, *scopes: Any) -> None:
        used[source] = known.get(source) or compile(source, "<string>", "exec")
        exec(used[source], *scopes)

    def as_data(pattern: str, flags: int, code: list[int], *groups: object) -> tuple[object, ...]:
        return pattern, int(flags), list(map(int, code)), *groups

    def compile_pattern(pattern: str, flags: int = 0) -> Any:
        key = pattern, int(flags)
        used[key] = known.get(key) or translate(pattern, flags)
        return engine.compile(*used[key])

    vars(dataclasses)["exec"] = run
    _COMPILER.compile = compile_pattern
    _COMPILER._sre = SimpleNamespace(**vars(engine) | {"compile": as_data})
    try:
        yield used
    finally:
        del vars(dataclasses)["exec"]
        _COMPILER.compile, _COMPILER._sre = translate, engine


def _checksum(data: bytes) -> bytes:
    return zlib.crc32(data).to_bytes(4)
