"""A model spec to a GGUF file on disk, downloading and converting where needed."""

import hashlib
import re
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Literal

from memory_index.base import Progress, no_progress
from ranker import storage
from ranker.errors import DownloadError, ModelError
from ranker.hub.spec import ModelSource, catalogue
from ranker.storage import fingerprint

Downloads = Literal["never", "unless-failed-lately", "always"]

_RETRY_SECONDS = 24 * 3600
_CHECKPOINT_FILE = re.compile(r"(tokenizer|tokenizer_config)\.json|chat_template\.jinja|model[\w-]*\.safetensors")
_OWN_FILE = re.compile(r"-[0-9a-f]{10}\.gguf\Z")
_PREFERRED_QUANTISATIONS = ("q4_k_m", "q8_0")


def cached_path(source: ModelSource) -> Path:
    identity = repr((source.repository, source.revision, source.file, source.quantisation))
    return _cache_file(source.repository.rpartition("/")[2], identity)


def judges_on_disk() -> set[str]:
    return {name for name, source in catalogue().judges.items() if cached_path(source).exists()}


def recent_failure(source: ModelSource) -> str | None:
    message: str | None = storage.about_models("failed-downloads").get(source.repository, _RETRY_SECONDS)
    return message


def fetch(model: ModelSource | Path, downloads: Downloads, progress: Progress = no_progress) -> Path:
    if isinstance(model, Path):
        return _from_folder(model, downloads, progress) if model.is_dir() else model
    target = cached_path(model)
    if target.exists():
        return target
    pull = f"memhint models pull {model.name}"
    if downloads == "never":
        raise ModelError(f"{model.name} is not downloaded, and a run with a deadline never downloads. Run: {pull}")

    def download(work: Path) -> Path:
        if downloads != "always" and (message := recent_failure(model)):
            raise ModelError(f"{message} It is tried again after a day, or now with: {pull}")
        try:
            return _download(model, work, progress)
        except DownloadError as error:
            storage.about_models("failed-downloads").set(model.repository, str(error))
            raise

    _build_once(target, download)
    storage.about_models("failed-downloads").set(model.repository, None)
    return target


def is_damaged_download(path: Path) -> bool:
    """Tell whether a file of memhint's own making has changed since, or is no whole GGUF. A user's file never is."""
    if path.parent != storage.models() or not _OWN_FILE.search(path.name):
        return False
    if (known := storage.about_models("digests").get(path.name)) is not None:
        return bool(known != _digest(path))
    import gguf

    try:
        return any(part.data_offset + part.n_bytes > path.stat().st_size for part in gguf.GGUFReader(path).tensors)
    except Exception:  # the reader raises whatever the broken part makes numpy raise
        return True


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _cache_file(name: str, identity: str) -> Path:
    return storage.models() / f"{name}-{hashlib.sha256(identity.encode()).hexdigest()[:10]}.gguf"


def _build_once(target: Path, build: Callable[[Path], Path]) -> None:
    """Build in a work folder while other processes wait. An interrupted build resumes from that folder."""
    from filelock import FileLock

    work = target.with_suffix(".work")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(target.with_suffix(".lock")):
            if not target.exists():
                work.mkdir(exist_ok=True)
                storage.about_models("digests").set(target.name, _digest(built := build(work)))
                built.replace(target)
                shutil.rmtree(work, ignore_errors=True)
    except OSError as error:
        raise ModelError(f"Cannot save a model in {target.parent}: {error.strerror or error}.") from error


def _download(source: ModelSource, work: Path, progress: Progress) -> Path:
    from ranker.hub.convert import convert, read_config
    from ranker.hub.download import Hub

    hub = Hub(source.repository, source.revision)
    files = hub.list_files()
    if ready := _choose_gguf(source, files):
        hub.download(ready, work / "ready.gguf", progress)
        return work / "ready.gguf"
    hub.download("config.json", work / "config.json", progress)
    read_config(work)  # refuse an unknown architecture before gigabytes arrive
    for name in filter(_CHECKPOINT_FILE.fullmatch, files):
        hub.download(name, work / name, progress)
    convert(work, work / "converted.gguf", source.repository.rpartition("/")[2], source.quantisation, progress)
    return work / "converted.gguf"


def _choose_gguf(source: ModelSource, files: list[str]) -> str | None:
    whole = [name for name in files if name.endswith(".gguf") and not re.search(r"mmproj|-of-\d{5}", name)]
    if not source.file and len(whole) <= 1:
        return next(iter(whole), None)
    wanted = [source.file.lower()] if source.file else _PREFERRED_QUANTISATIONS
    chosen = next((name for part in wanted for name in sorted(whole, key=len) if part in name.lower()), None)
    if chosen is None:
        raise ModelError(f"Name one file as {source.repository}:FILE. It has: {', '.join(whole) or 'no GGUF'}.")
    return chosen


def _from_folder(folder: Path, downloads: Downloads, progress: Progress) -> Path:
    if len(ready := list(folder.glob("*.gguf"))) == 1:
        return ready[0]
    parts = sorted(path for path in folder.iterdir() if path.suffix in (".json", ".safetensors") and path.is_file())
    target = _cache_file(folder.name, repr([fingerprint(path) for path in parts]))
    if target.exists():
        return target
    if downloads == "never":
        raise ModelError(f"{folder} is not converted yet. Run: memhint models pull {folder}")

    def converted(work: Path) -> Path:
        from ranker.hub.convert import convert

        convert(folder, work / "converted.gguf", folder.name, "Q8_0", progress)
        return work / "converted.gguf"

    _build_once(target, converted)
    return target
