"""The hub's ways, and the cache and the token that its clients share. The hub is on loopback."""

import hashlib
import time
from dataclasses import replace
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from agents import AIR
from helpers import memhint, memhint_json, rank, write
from hub import COMMIT, checkpoint
from safetensors.numpy import save_file

from ranker import storage
from ranker.errors import ModelError
from ranker.hub.convert import read_tensors
from ranker.hub.fetch import cached_path, discard_if_damaged, fetch, on_disk
from ranker.hub.spec import ModelSource, catalogue, local_model, parse_spec

DEFAULT = catalogue().judges[catalogue().default_judge]
REPOSITORY = "models--lab--tiny"


def pulled(spec, downloads="always"):
    return fetch(local_model(parse_spec(spec)), downloads)


def named(*files):
    """Files that hold their own names."""
    return {name: name.encode() for name in files}


def usual_cache():
    return Path.home() / ".cache/huggingface/hub"


@pytest.fixture
def unmoved(monkeypatch, tmp_path):
    """A user who has left memhint's folders where they are."""
    monkeypatch.delenv("MEMHINT_HOME")
    monkeypatch.setenv("WIN_PD_OVERRIDE_LOCAL_APPDATA", str(tmp_path / "user"))


@pytest.mark.parametrize(
    ("files", "spec", "chosen"),
    [
        (["M-Q4_K_M.gguf", "M-Q8_0.gguf", "mmproj-Q4_K_M.gguf"], "", "M-Q4_K_M.gguf"),
        (["imatrix.gguf", "M-Q8_0-00001-of-00002.gguf", "M-Q8_0-00002-of-00002.gguf"], "", None),
        (["mtp-M-Q8_0.gguf", "M-Q5_0.gguf"], ":Q8_0", None),
        (["Model-Q8_0.gguf", "dflash-Q8_0.gguf", "d/eagle3-Q8_0.gguf"], ":q8_0", "Model-Q8_0.gguf"),
        (["M-Q5_0-imatrix.gguf", "M.imatrix.gguf"], "", "M-Q5_0-imatrix.gguf"),
        (["m-mtp-q8_0.gguf"], ":m-mtp-q8_0.gguf", "m-mtp-q8_0.gguf"),
        (["M-Q5_K_M.gguf", "M-Q8_0.gguf"], ":Q5", "M-Q5_K_M.gguf"),
        (["../../Q8_0.gguf", "Model-long-Q8_0.gguf"], "", "Model-long-Q8_0.gguf"),
    ],
)
def test_only_a_whole_model_is_chosen_and_then_found_without_the_hub(hub, unmoved, files, spec, chosen):
    hub.repositories["lab/tiny"] = named(*files)
    if chosen:
        assert pulled(f"lab/tiny{spec}").read_text() == chosen
        assert pulled(f"lab/tiny{spec}", "never").read_text() == chosen
    else:
        with pytest.raises(ModelError, match="Name one file"):
            pulled(f"lab/tiny{spec}")


@pytest.mark.parametrize(
    ("variable", "below"),
    [(None, ""), ("HF_HOME", "hub"), ("HF_HUB_CACHE", ""), ("XDG_CACHE_HOME", "huggingface/hub"), ("LLAMA_CACHE", "")],
)
def test_what_another_client_has_downloaded_judges_without_the_hub(notes, tiny, tmp_path, monkeypatch, variable, below):
    if variable:
        monkeypatch.setenv(variable, str(tmp_path / "disk"))
    cache = tmp_path / "disk" / below if variable else usual_cache()
    files = {"tiny-UD-Q5_K_XL.gguf": tiny().read_bytes(), "mmproj-F16.gguf": b""}
    write(cache / REPOSITORY / "snapshots" / COMMIT, files)
    assert rank(notes, "canteen", judge="lab/tiny", deadline=600).judge.name == "lab/tiny"
    assert not list(storage.models().glob("*.gguf"))


@pytest.mark.parametrize(("spec", "is_found"), [("Q6_K_XL", True), ("bf16", True), ("Q6_K", False), ("F16", False)])
def test_a_cached_file_does_not_pass_for_another_quantisation(spec, is_found):
    write(usual_cache() / REPOSITORY / "snapshots" / COMMIT, named("M-Q6_K_XL.gguf", "BF16/M-BF16.gguf"))
    assert bool(on_disk(parse_spec(f"lab/tiny:{spec}"))) is is_found


def test_the_default_judge_is_taken_from_the_cache_only_at_its_pinned_revision(notes, tiny):
    snapshots = usual_cache() / f"models--{DEFAULT.repository.replace('/', '--')}/snapshots"
    model = {DEFAULT.file: tiny("qwen3", rank_head=True).read_bytes()}
    write(snapshots / COMMIT, model)
    assert not on_disk(DEFAULT)
    write(snapshots / DEFAULT.revision, model)
    assert memhint_json("models", "list")["models"][0]["status"] == "ready"
    judge = rank(notes, "canteen", judge=None).judge
    assert (judge.name, judge.evidence) == (DEFAULT.name, "published")


def test_a_model_in_memhints_own_folder_comes_first(hub, unmoved):
    own = cached_path(parse_spec("lab/tiny"))
    write(own.parent, named(own.name))
    write(usual_cache() / REPOSITORY / "snapshots" / COMMIT, named("tiny.gguf"))
    assert (pulled("lab/tiny"), hub.requests) == (own, [])


@pytest.mark.parametrize("has_links", [True, False])
def test_a_download_resumes_and_lies_where_other_clients_look(hub, unmoved, monkeypatch, has_links):
    def refuse(*_):
        raise OSError("A required privilege is not held by the client")

    if not has_links:
        monkeypatch.setattr(Path, "symlink_to", refuse)
    hub.repositories["lab/tiny"], hub.cut_at = {"Q8/tiny.gguf": (whole := bytes(range(256)))}, 100
    with pytest.raises(ModelError):
        pulled("lab/tiny")
    assert not on_disk(parse_spec("lab/tiny"))
    hub.cut_at, folder = None, usual_cache() / REPOSITORY
    assert pulled("lab/tiny") == folder / "snapshots" / (folder / "refs/main").read_text() / "Q8/tiny.gguf"
    assert hub.requests[-1][1] == "bytes=100-"
    assert pulled("lab/tiny", "never").read_bytes() == whole
    assert [path.name for path in (folder / "blobs").iterdir()] == [hashlib.sha256(whole).hexdigest()] * has_links
    assert not list(storage.models().glob("*.gguf"))


def test_in_the_shared_cache_pull_mends_only_its_own_download(hub, unmoved, tiny):
    hub.repositories["lab/tiny"] = {"tiny.gguf": (whole := tiny().read_bytes())}
    (path := pulled("lab/tiny")).write_bytes(whole[:9000])
    assert "fetched again" in memhint("models", "pull", "lab/tiny").stderr
    assert path.read_bytes() == whole
    assert not discard_if_damaged(write(path.parent, named("theirs.gguf")) / "theirs.gguf")


def test_a_cached_checkpoint_is_converted_without_a_download(hub):
    hub.repositories["lab/tiny"] = checkpoint("llama")
    write(usual_cache() / REPOSITORY / "snapshots" / COMMIT, checkpoint("llama"))
    assert pulled("lab/tiny").read_bytes().startswith(b"GGUF")
    assert not [path for path, _ in hub.requests if "/resolve/" in path]


@pytest.mark.parametrize("variable", [None, "HF_HOME", "HF_TOKEN_PATH", "HF_TOKEN"])
def test_a_gated_model_takes_the_token_of_a_user_who_has_logged_in(hub, tmp_path, monkeypatch, variable):
    hub.repositories["lab/tiny"], hub.token = named("tiny.gguf"), "Bearer hf_secret"
    with pytest.raises(ModelError, match="hf auth login"):
        pulled("lab/tiny")
    folder = write(tmp_path / "login" if variable else usual_cache().parent, {"token": "hf_secret\n"})
    if variable:
        values = {"HF_HOME": folder, "HF_TOKEN_PATH": folder / "token", "HF_TOKEN": "hf_secret"}
        monkeypatch.setenv(variable, str(values[variable]))
    assert pulled("lab/tiny").read_text() == "tiny.gguf"


@pytest.mark.parametrize("token", ["hf_expired", "hf_é", "hf_a\nb"])
def test_a_bad_token_stops_no_public_download(hub, token):
    hub.repositories["lab/tiny"] = named("tiny.gguf")
    write(usual_cache().parent, {"token": token})
    assert pulled("lab/tiny").read_text() == "tiny.gguf"


def test_a_user_may_keep_the_token_from_being_sent(hub, monkeypatch):
    hub.repositories["lab/tiny"] = named("tiny.gguf")
    write(usual_cache().parent, {"token": "hf_secret"})
    monkeypatch.setenv("HF_HUB_DISABLE_IMPLICIT_TOKEN", "1")
    pulled("lab/tiny")
    assert set(hub.tokens) == {None}


@pytest.mark.parametrize("has_cdn", [False, True])
@pytest.mark.parametrize("name", ["lab/tiny", "old/name"])
def test_the_checksum_holds_behind_any_redirects(hub, name, has_cdn):
    hub.repositories["lab/tiny"], hub.renamed["old/name"] = named("tiny.gguf"), "lab/tiny"
    hub.has_cdn, hub.corrupt = has_cdn, True
    with pytest.raises(ModelError, match="checksum"):
        pulled(name)
    hub.corrupt = False
    assert pulled(name).read_text() == "tiny.gguf"


def test_a_pinned_file_needs_no_listing_and_must_have_the_catalogues_checksum(hub):
    hub.repositories["lab/tiny"] = named("tiny.gguf")
    source = ModelSource("tiny", "lab/tiny", COMMIT, "tiny.gguf", DEFAULT.sha256)
    with pytest.raises(ModelError, match="checksum"):
        fetch(source, "always")
    assert fetch(replace(source, sha256=hashlib.sha256(b"tiny.gguf").hexdigest()), "always").exists()
    assert not [path for path, _ in hub.requests if path.startswith("/api/")]


@pytest.mark.parametrize(
    ("fault", "pause"),
    [((429, {"RateLimit": '"api";r=0;t=7'}), 7), ((429, {"Retry-After": "3"}), 3), ((503, {}), 0.25)],
)
def test_a_busy_hub_is_tried_again_after_the_pause_that_it_asks_for(hub, monkeypatch, fault, pause):
    hub.repositories["lab/tiny"], hub.faults, pauses = named("tiny.gguf"), [fault], []
    monkeypatch.setattr(time, "sleep", pauses.append)
    assert (pulled("lab/tiny").read_text(), pauses) == ("tiny.gguf", [pause])


def test_a_hub_over_its_limit_is_left_alone_for_minutes(hub, notes, monkeypatch):
    hub.faults = [(429, {"RateLimit": '"resolvers";r=0;t=280'})] * 2
    for _ in range(2):
        assert "429" in rank(notes, "canteen", judge=None).warnings[0]
        assert len(hub.requests) == 1
    later = time.time() + 6 * 60
    monkeypatch.setattr(time, "time", lambda: later)
    rank(notes, "canteen", judge=None)
    assert len(hub.requests) == 2


def test_a_variable_that_the_hubs_library_refuses_stops_only_the_download(hub, memory):
    env = {"HF_HUB_DOWNLOAD_TIMEOUT": "soon"}
    assert "HF_" in memhint("models", "pull", "lab/tiny", env=env, status=1).stderr
    assert "air.md" in memhint("hint", AIR, env=env).stdout


@pytest.mark.parametrize("kind", [np.float32, np.float16, ml_dtypes.bfloat16, np.int8])
def test_a_checkpoint_is_read_in_any_kind_of_float_and_in_no_other(tmp_path, kind):
    save_file({"weight": np.array([1, -2], kind), "position_ids": np.arange(2)}, tmp_path / "model.safetensors")
    if kind is np.int8:
        with pytest.raises(ValueError, match="stored as int8"):
            dict(read_tensors(tmp_path))
    else:
        assert [(name, values.dtype, values.tolist()) for name, values in read_tensors(tmp_path)] == [
            ("weight", np.float32, [1, -2])
        ]


@pytest.mark.parametrize("variable", ["HF_HOME", "HF_HUB_CACHE", "XDG_CACHE_HOME", "HF_HUB_DOWNLOAD_TIMEOUT"])
def test_an_empty_variable_counts_as_not_set(hub, unmoved, monkeypatch, variable):
    hub.repositories["lab/tiny"] = named("tiny.gguf")
    monkeypatch.setenv(variable, "")
    assert pulled("lab/tiny").is_relative_to(usual_cache())
