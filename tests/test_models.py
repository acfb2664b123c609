"""Downloading and converting, against a hub on loopback."""

import json
import os
import subprocess
import sys
import time
from contextlib import closing

import gguf
import helpers
import pytest
from agents import AIR
from helpers import COMMAND, hook_prompt, memhint, memhint_json, rank, write
from hub import COMMIT, checkpoint

from ranker import storage
from ranker.errors import ModelError
from ranker.hub.convert import convert
from ranker.hub.fetch import fetch
from ranker.hub.spec import catalogue, local_model, parse_spec
from ranker.llama.fork import Forker
from ranker.llama.model import Model
from ranker.llama.readouts import Likelihood
from ranker.settings.edit import set_value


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
def test_without_the_default_judge_none_is_fetched_and_the_failure_is_remembered_for_a_day(hub, notes, monkeypatch):
    default = catalogue().judges[catalogue().default_judge]
    hub.repositories |= {one.repository: checkpoint("llama") for one in catalogue().judges.values() if one != default}

    def tries():
        assert all(f"{default.repository}/resolve/{default.revision}" in path for path, _ in hub.requests)
        return len(hub.requests)

    for _ in range(2):
        done = memhint("rank", "canteen", "--memory", notes, "--json")
        (line,) = done.stderr.splitlines()
        assert ("No judge ran" in line, "403" in line, json.loads(done.stdout)["judge"]) == (True, True, None)
        assert "lunch.md" in done.stdout
        assert tries() == 1
    status = {model["name"]: model["status"] for model in memhint_json("models", "list")["models"]}
    assert (status.pop(default.name), set(status.values())) == ("failed", {"absent"})
    assert "403" in memhint("models", "pull", status=1).stderr
    assert tries() == 2
    tomorrow = time.time() + 25 * 3600
    monkeypatch.setattr(time, "time", lambda: tomorrow)
    rank(notes, "canteen", judge=None)
    assert tries() == 3


@pytest.mark.slow
def test_a_hint_downloads_nothing_and_a_small_judge_runs_only_if_it_is_named(hub, notes, home):
    small = catalogue().judges["smollm2-360m"]
    hub.repositories[small.repository] = checkpoint("llama")
    (home / "config.toml").unlink()
    flags = ["canteen", "--memory", notes, "--deadline", "300", "--strategy", "descriptions"]
    assert "memhint models pull" in memhint("hint", *flags).stderr
    assert hub.requests == []
    memhint("models", "pull", small.name)
    assert [memhint_json(command, *flags)["judge"] for command in ("hint", "rank")] == [None, None]
    assert memhint_json("hint", *flags, "--judge", small.name)["judge"]["name"] == small.name


@pytest.mark.skipif(sys.platform != "linux", reason="needs permissions that root can give up")
@pytest.mark.parametrize("judge", ["none", "default"])
def test_a_models_folder_that_cannot_be_read_stops_nothing(memory, tmp_path, monkeypatch, judge):
    set_value("judge", [judge])
    memhint("install", "pi")
    (locked := tmp_path / "locked").mkdir(mode=0)
    monkeypatch.setenv("MEMHINT_MODELS", str(locked / "models"))
    if os.geteuid() == 0:
        monkeypatch.setattr(helpers, "COMMAND", ["setpriv", "--bounding-set=-dac_override,-dac_read_search", *COMMAND])
    assert all("air.md" in memhint_json(command, AIR)["hint"] for command in ("rank", "hint"))
    assert "air.md" in str(hook_prompt(AIR))
    assert memhint_json("status")["working"]
    assert memhint_json("doctor")["findings"]
    assert {model["status"] for model in memhint_json("models", "list")["models"]} == {"absent"}
    assert f"{locked}: Permission denied" in memhint("models", "pull", "minilm-l6", status=1).stderr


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
