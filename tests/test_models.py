"""Downloading and converting, against a hub on loopback."""

import subprocess
import time
from contextlib import closing

import gguf
import pytest
from helpers import COMMAND, memhint, memhint_json, rank, write
from hub import COMMIT, checkpoint

from ranker import storage
from ranker.errors import ModelError
from ranker.hub.convert import convert
from ranker.hub.fetch import fetch
from ranker.hub.spec import catalogue, local_model, parse_spec
from ranker.llama.fork import Forker
from ranker.llama.model import Model
from ranker.llama.readouts import Likelihood


def likelihoods(path):
    with Model(path) as model, closing(Forker(model)) as forker:
        return forker.run(
            model.tokenise("some state " * 9), [model.tokenise(t) for t in ("a note", "another")], Likelihood()
        )


@pytest.mark.parametrize("family", ["llama", "qwen3"])
def test_a_converted_checkpoint_scores_as_the_gguf_of_the_same_weights(tiny, tmp_path, family):
    folder = write(tmp_path / "checkpoint", checkpoint(family))
    convert(folder, tmp_path / "exact.gguf", "tiny", "F32")
    assert likelihoods(tmp_path / "exact.gguf") == pytest.approx(likelihoods(tiny(family)), abs=1e-4)
    quantised = fetch(parse_spec(str(folder)), "always")
    assert gguf.GGMLQuantizationType.Q8_0 in {tensor.tensor_type for tensor in gguf.GGUFReader(quantised).tensors}
    assert likelihoods(quantised) == pytest.approx(likelihoods(tiny(family)), abs=0.05)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"config.json": b'{"model_type": "mamba"}'}, "mamba"),
        ({"config.json": b"{"}, "config.json"),
        ({"model.safetensors": checkpoint("llama")["model.safetensors"][:9000]}, "Cannot convert"),
        ({"tokenizer.json": b"{}"}, "Cannot convert"),
    ],
)
def test_a_checkpoint_that_cannot_be_converted_leaves_no_model(tmp_path, change, cause):
    with pytest.raises(ModelError, match=cause):
        fetch(write(tmp_path / "checkpoint", checkpoint("llama") | change), "always")
    assert not list(storage.models().glob("*.gguf"))


@pytest.mark.slow
def test_an_interrupted_download_resumes_and_appears_only_when_whole(hub, tiny):
    hub.repositories["lab/tiny"] = {"tiny-Q8_0.gguf": tiny().read_bytes(), "tiny-F16.gguf": b"not this one"}
    hub.cut_at = 100_000
    assert "Cannot download lab/tiny" in memhint("models", "pull", "lab/tiny", status=1).stderr
    assert not list(storage.models().glob("*.gguf"))
    hub.cut_at = None
    memhint("models", "pull", "lab/tiny")
    assert hub.requests[-1] == (f"/lab/tiny/resolve/{COMMIT}/tiny-Q8_0.gguf", "bytes=100000-")
    assert [path.read_bytes() for path in storage.models().glob("*.gguf")] == [tiny().read_bytes()]


def test_a_corrupt_download_is_refused(hub, tiny):
    hub.repositories["lab/tiny"], hub.corrupt = {"tiny.gguf": tiny().read_bytes()}, True
    with pytest.raises(ModelError, match="checksum"):
        fetch(local_model(parse_spec("lab/tiny")), "always")
    assert not [path for path in storage.models().rglob("*") if path.suffix in (".gguf", ".part")]


def test_two_pulls_at_once_download_once(hub):
    hub.repositories["lab/tiny"] = checkpoint("llama")
    pulls = [subprocess.Popen([*COMMAND, "models", "pull", "lab/tiny"], stdout=subprocess.DEVNULL) for _ in range(2)]
    assert [pull.wait(300) for pull in pulls] == [0, 0]
    assert sum(path.endswith("model.safetensors") for path, _ in hub.requests) == 1


@pytest.mark.slow
def test_the_fallback_stands_in_and_the_failure_is_remembered_for_a_day(hub, notes, monkeypatch):
    default, fallback = (catalogue().judges[name] for name in catalogue().default_judges)
    hub.repositories[fallback.repository] = checkpoint("llama")

    def tries():
        return sum(f"{default.repository}/resolve/{default.revision}" in path for path, _ in hub.requests)

    for _ in range(2):
        ranking = rank(notes, "canteen", judge=None)
        assert ranking.judge.name == fallback.name
        assert tries() == 1
        assert "403" in ranking.warnings[0]
        assert "better judge" in ranking.warnings[0]
    status = {model["name"]: model["status"] for model in memhint_json("models", "list")["models"]}
    assert status[default.name] == "failed"
    assert status[fallback.name] == "ready"
    assert status["minilm-l6"] == "absent"
    memhint("models", "pull")
    assert tries() == 2
    tomorrow = time.time() + 25 * 3600
    monkeypatch.setattr(time, "time", lambda: tomorrow)
    rank(notes, "canteen", judge=None)
    assert tries() == 3


@pytest.mark.slow
def test_a_hint_neither_downloads_nor_waits_for_the_fallback(hub, notes, home):
    fallback = catalogue().judges[catalogue().default_judges[1]]
    hub.repositories[fallback.repository] = checkpoint("llama")
    (home / "config.toml").unlink()
    flags = ["canteen", "--memory", notes, "--deadline", "300", "--strategy", "descriptions"]
    assert "memhint models pull" in memhint("hint", *flags).stderr
    assert hub.requests == []
    memhint("models", "pull", fallback.name)
    assert memhint_json("hint", *flags)["judge"] is None
    assert memhint_json("hint", *flags, "--judge", fallback.name)["judge"]["name"] == fallback.name


def test_every_catalogue_model_is_pinned():
    sources = [*catalogue().judges.values(), *catalogue().embedders.values()]
    assert all(len(source.revision) == 40 and source.licence for source in sources)


@pytest.mark.slow
@pytest.mark.parametrize("damage", [lambda data: data[:9000], lambda data: b"", lambda data: data[:-99] + bytes(99)])
def test_a_damaged_download_stops_no_ranking_and_pull_mends_it(hub, tiny, notes, damage):
    hub.repositories["lab/tiny"] = {"tiny.gguf": (whole := tiny().read_bytes())}
    path = fetch(local_model(parse_spec("lab/tiny")), "always")
    path.write_bytes(damage(whole))
    ranking = rank(notes, "canteen", judge="lab/tiny")
    assert ranking.judge or "memhint models pull" in ranking.warnings[0]
    if not ranking.judge:
        next(storage.models().glob("digests*")).unlink()  # as for a download by an earlier release
    assert "fetched again" in memhint("models", "pull", "lab/tiny").stderr
    assert path.read_bytes() == whole
    assert "fetched again" not in memhint("models", "pull", "lab/tiny").stderr
