"""The cache and the token that Hugging Face's clients and llama.cpp share. Their library is too slow for a hook."""

import os
from contextlib import suppress
from pathlib import Path

from memory_index.base.text import expand_home
from ranker.hub.spec import ModelSource


def is_on(variable: str) -> bool:
    return os.environ.get(variable, "").lower() in ("1", "true", "yes", "on")


def _path_in(*variables: str) -> Path | None:
    value = next(filter(None, map(os.environ.get, variables)), None)
    return expand_home(os.path.expandvars(value)).absolute() if value else None


def _home() -> Path:
    return _path_in("HF_HOME") or (_path_in("XDG_CACHE_HOME") or expand_home("~/.cache")) / "huggingface"


def token() -> str:
    if is_on("HF_HUB_DISABLE_IMPLICIT_TOKEN"):
        return ""
    found = os.environ.get("HF_TOKEN") or os.environ.get("HUGGING_FACE_HUB_TOKEN", "")
    with suppress(OSError, ValueError):
        found = found or (_path_in("HF_TOKEN_PATH") or _home() / "token").read_text(encoding="ascii")
    return found.strip()


def _folders(source: ModelSource) -> list[Path]:
    caches = [_path_in("HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE") or _home() / "hub", _path_in("LLAMA_CACHE")]
    return [cache / f"models--{source.repository.replace('/', '--')}" for cache in caches if cache]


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
    path, blob = folder / "snapshots" / commit / name, download.replace(blobs(source) / sha256)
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
