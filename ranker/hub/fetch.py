"""A model spec to a GGUF file on disk, downloading and converting where needed."""

import hashlib
import os
import re
import shutil
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Literal

from memory_index.base import Progress, no_progress
from ranker import storage
from ranker.errors import BusyHubError, DownloadError, ModelError
from ranker.hub import shared
from ranker.hub.spec import ModelSource, catalogue

Downloads = Literal["never", "unless-failed-lately", "always"]

_RETRY_SECONDS = 24 * 3600
_BUSY_SECONDS = 5 * 60  # for which the hub's limits hold
_CHECKPOINT_FILE = re.compile(
    r"(tokenizer|tokenizer_config|1_Pooling/config)\.json|chat_template\.jinja|model[\w-]*\.safetensors"
)
_OWN_FILE = re.compile(r"-[0-9a-f]{10}\.gguf\Z")
_PART = re.compile(r"-of-\d{5}\.gguf")
# A projector, a draft model, or an importance matrix. A model that was quantised with one may say so in its name.
_SIDE_FILE = re.compile(r"mmproj|(?:mtp|dflash|dspark|eagle3)-|^(?!.*(?i:q\d)).*imatrix")
_PREFERRED_QUANTISATIONS = ("q4_k_m", "q8_0")


def cached_path(source: ModelSource) -> Path:
    """Give its place in memhint's own folder."""
    identity = repr((source.repository, source.revision, source.file, source.quantisation))
    return _cache_file(source.repository.rpartition("/")[2], identity)


def on_disk(source: ModelSource) -> Path | None:
    """Find it in memhint's own folder, or else in the Hugging Face cache."""
    own = cached_path(source)
    if os.path.exists(own):  # noqa: PTH110 - never raises
        return own
    files = shared.files(source)
    return files[name] if (name := _plainly_meant(source, files)) else None


def judges_on_disk() -> set[str]:
    return {name for name, source in catalogue().judges.items() if on_disk(source)}


def recent_failure(source: ModelSource) -> ModelError | None:
    failures = storage.about_models("failed-downloads")
    pull = f"or now with: memhint models pull {source.name}"
    if message := failures.get((source.repository, "busy"), _BUSY_SECONDS):
        return BusyHubError(f"{message} It is tried again after five minutes, {pull}")
    message = failures.get(source.repository, _RETRY_SECONDS)
    return ModelError(f"{message} It is tried again after a day, {pull}") if message else None


def _remember(source: ModelSource, error: DownloadError | None) -> None:
    failures = storage.about_models("failed-downloads")
    is_busy = isinstance(error, BusyHubError)
    failures.set((source.repository, "busy"), str(error) if is_busy else None)
    failures.set(source.repository, str(error) if error and not is_busy else None)


def fetch(model: ModelSource | Path, downloads: Downloads, progress: Progress = no_progress) -> Path:
    if isinstance(model, Path):
        return _from_folder(model, downloads, progress) if model.is_dir() else model
    if found := on_disk(model):
        return found
    if downloads == "never":
        pull = f"memhint models pull {model.name}"
        raise ModelError(f"{model.name} is not downloaded, and a run with a deadline never downloads. Run: {pull}")

    def download(work: Path) -> Path:
        if found := on_disk(model):  # by the process that this one waited for
            return found
        if downloads != "always" and (failure := recent_failure(model)):
            raise failure
        try:
            return _download(model, work, progress)
        except DownloadError as error:
            _remember(model, error)
            raise

    path = _build_once(cached_path(model), download)
    _remember(model, None)
    return path


def is_download(path: Path) -> bool:
    """Tell whether memhint made this file, and so may replace it."""
    if path.parent == storage.models():
        return bool(_OWN_FILE.search(path.name))
    return storage.about_models("digests").get(str(path)) is not None


def advised(fault: str, path: Path) -> str:
    """Add to a model's fault how to mend its file, if that is memhint's own."""
    advice = "If the file is damaged, `memhint models pull` mends it."
    return f"{fault.rstrip('.')}. {advice}" if is_download(path) else fault


def discard_if_damaged(path: Path) -> bool:
    """Delete a file of memhint's own making that has changed since, or is no whole GGUF."""
    if not (is_download(path) and _is_damaged(path)):
        return False
    if path.parent != storage.models():
        path.resolve().unlink(missing_ok=True)  # the blob, to which other snapshots may link too
    path.unlink(missing_ok=True)
    return True


def _is_damaged(path: Path) -> bool:
    digests = storage.about_models("digests")
    if known := digests.get(str(path)) or digests.get(path.name):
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


def _build_once(target: Path, build: Callable[[Path], Path]) -> Path:
    """Build in a work folder while other processes wait. An interrupted build resumes from that folder."""
    from filelock import FileLock

    work = target.with_suffix(".work")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(target.with_suffix(".lock")):
            if target.exists():
                return target
            work.mkdir(exist_ok=True)
            built = build(work)
            if built.parent == work:  # else it is in the Hugging Face cache
                storage.about_models("digests").set(target.name, _digest(built))
                built = built.replace(target)
            shutil.rmtree(work, ignore_errors=True)
            return built
    except OSError as error:
        folder = Path(error.filename).parent if error.filename else target.parent
        raise ModelError(f"Cannot save a model in {folder}: {error.strerror or error}.") from error


def _download(source: ModelSource, work: Path, progress: Progress) -> Path:
    from ranker.hub.convert import convert, read_config
    from ranker.hub.download import Hub

    hub = Hub(source.repository, source.revision)
    # A listing counts against a tighter limit than a download does.
    files = [source.file] if source.commit and source.file else hub.list_files()
    if ready := _choose_gguf(source, files):
        # A user who has moved memhint's models wants them there.
        is_moved = os.environ.get("MEMHINT_MODELS") or os.environ.get("MEMHINT_HOME")
        if is_moved or not _plainly_meant(source, [ready]):
            hub.download(ready, work / "ready.gguf", progress, source.sha256)
            return work / "ready.gguf"
        download = shared.blobs(source) / work.stem
        digest = hub.download(ready, download, progress, source.sha256)
        path = shared.add(source, hub.revision, ready, download, digest)
        storage.about_models("digests").set(str(path), digest)
        return path
    cached = shared.files(source, hub.revision)
    for name in ["config.json", *filter(_CHECKPOINT_FILE.fullmatch, files)]:
        if name in cached:
            (work / name).parent.mkdir(exist_ok=True)
            shutil.copyfile(cached[name], work / name)
        elif not (work / name).exists():
            hub.download(name, work / name, progress)
        read_config(work)  # refuse an unknown architecture before gigabytes arrive
    convert(work, work / "converted.gguf", source.repository.rpartition("/")[2], source.quantisation, progress)
    return work / "converted.gguf"


def _whole_models(source: ModelSource, files: Iterable[str]) -> list[str]:
    """List the GGUFs that are a model by themselves, with the shortest name first."""
    names = {name: name.rpartition("/")[2] for name in files if name.endswith(".gguf")}
    whole = (name for name in names if not _PART.search(name))
    models = (name for name in whole if source.file in (name, names[name]) or not _SIDE_FILE.search(names[name]))
    return sorted(models, key=lambda name: (len(name), name))


def _plainly_meant(source: ModelSource, files: Iterable[str]) -> str | None:
    """Choose without the hub's listing. `F16` then does not stand for BF16, nor `Q6_K` for Q6_K_XL."""
    models = _whole_models(source, files)
    for part in [source.file] if source.file else _PREFERRED_QUANTISATIONS:
        for name in models:
            if re.search(rf"(?<![a-z\d]){re.escape(part)}(?![^-./])", name, re.IGNORECASE):
                return name
    return None if source.file else next(iter(models), None)


def _choose_gguf(source: ModelSource, files: list[str]) -> str | None:
    models = _whole_models(source, files)
    if not source.file and (len(models) == 1 or (not models and "config.json" in files)):
        return next(iter(models), None)
    wanted = [source.file.lower()] if source.file else _PREFERRED_QUANTISATIONS
    if chosen := next((name for part in wanted for name in models if part in name.lower()), None):
        return (source.file and _plainly_meant(source, models)) or chosen
    whole = ", ".join(name for name in files if name.endswith(".gguf") and not _PART.search(name)) or "no whole GGUF"
    split = " Download a split GGUF by hand, and name its first part." if any(map(_PART.search, files)) else ""
    raise ModelError(f"Name one file as {source.repository}:FILE. It has: {whole}.{split}")


def _from_folder(folder: Path, downloads: Downloads, progress: Progress) -> Path:
    ready = list(folder.glob("*.gguf"))
    if len(ready) == 1:
        return ready[0]
    parts = sorted(path for path in folder.iterdir() if path.suffix in (".json", ".safetensors") and path.is_file())
    target = _cache_file(folder.name, repr([storage.fingerprint(path) for path in parts]))
    if os.path.exists(target):  # noqa: PTH110 - never raises
        return target
    if downloads == "never":
        raise ModelError(f"{folder} is not converted yet. Run: memhint models pull {folder}")

    def converted(work: Path) -> Path:
        from ranker.hub.convert import convert

        convert(folder, work / "converted.gguf", folder.name, "Q8_0", progress)
        return work / "converted.gguf"

    return _build_once(target, converted)
