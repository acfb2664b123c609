"""The cache that Hugging Face's clients and llama.cpp share. Hooks look here, and its scanner takes 0.1 s to load."""

import os
from contextlib import suppress
from pathlib import Path
from types import ModuleType

from memory_index.base.text import expand_home
from ranker.errors import ModelError
from ranker.hub.spec import ModelSource


def hub_settings() -> ModuleType:
    # The library takes an empty variable for the current folder, which is the user's project.
    for name, value in list(os.environ.items()):
        if not value and name.startswith(("HF_", "HUGGINGFACE_", "XDG_CACHE_HOME")):
            del os.environ[name]
    try:
        from huggingface_hub import constants
    except ValueError as error:
        raise ModelError(f"An environment variable HF_… has a value that huggingface_hub refuses: {error}") from None
    return constants


def _folders(source: ModelSource) -> list[Path]:
    names = [os.environ.get("LLAMA_CACHE")]
    with suppress(ModelError):  # a download says why
        names.insert(0, hub_settings().HF_HUB_CACHE)
    caches = [expand_home(name).absolute() for name in names if name]
    return [cache / f"models--{source.repository.replace('/', '--')}" for cache in caches]


def files(source: ModelSource, commit: str | None = None) -> dict[str, Path]:
    """List a commit's files by name. For a branch, each file is the one of its newest snapshot."""
    commit, found = commit or source.commit, dict[str, Path]()
    for folder in _folders(source):
        with suppress(OSError):
            snapshots = [folder / "snapshots" / commit] if commit else (folder / "snapshots").iterdir()
            for snapshot in sorted(snapshots, key=lambda path: path.stat().st_mtime_ns):
                found |= {path.relative_to(snapshot).as_posix(): path for path in snapshot.rglob("*") if path.is_file()}
    return found


def blobs(source: ModelSource) -> Path:
    return _folders(source)[0] / "blobs"


def add(source: ModelSource, commit: str, name: str, download: Path, sha256: str) -> Path:
    """Move a download to where the other clients look for it."""
    folder = _folders(source)[0]
    path = folder / "snapshots" / commit / name
    blob = download.replace(blobs(source) / sha256)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)
    try:
        path.symlink_to(os.path.relpath(blob, path.parent))
    except OSError:  # Windows seldom allows links, and the file then lies in the snapshot itself
        blob.replace(path)
    if not source.commit and not (branch := folder / "refs" / source.revision).exists():
        branch.parent.mkdir(exist_ok=True)
        branch.write_text(commit)  # one that exists stays, since its snapshot may hold files that this one lacks
    return path
