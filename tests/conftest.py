import importlib
import os
import shutil
import sys
from types import ModuleType
from unittest.mock import patch

import pytest
from agents import NOTES, PATIENT, SEA
from helpers import EXAMPLES, FILLER, write
from hub import model_hub
from hypothesis import HealthCheck, settings
from model_server import model_server
from tiny_models import write_model

from ranker import storage
from ranker.errors import ModelError
from ranker.hook import background
from ranker.hub import shared
from ranker.hub.fetch import fetch
from ranker.hub.spec import local_model, parse_spec

settings.register_profile(
    "quick", max_examples=150, derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")

# Real models are shared with the user's own cache, so that they are downloaded once.
MODEL_CACHE = storage.models()
ENVIRONMENT = dict(os.environ)
# huggingface_hub reads the environment once, and each test has its own.
shared.hub_settings = lambda read=shared.hub_settings: importlib.reload(read())


# Quick tests that need what Windows lacks. Those that need a terminal skip themselves there, through `pty` below.
NOT_ON_WINDOWS = {
    "test_background.py::test_it_": "ps and priorities",
    "test_background.py::test_a_newer_one_takes_its_place": "ps",
    "test_first_commands.py::test_log_shows": "a terminal",
    "test_paths_and_text.py::test_backups_git_pipes_and_devices_are_not_read": "named pipes",
    "test_setup.py::": "the POSIX layout of a virtual environment",
    "test_status.py::test_long_names_neither_wrap": "a terminal",
    "test_wording.py::test_help_groups_every_command": "a terminal",
}
if sys.platform == "win32":  # several files import it for one test
    sys.modules["pty"] = ModuleType("pty")
    sys.modules["pty"].openpty = lambda: pytest.skip("needs a terminal")


def pytest_collection_modifyitems(items):
    for item in items:
        for name, lack in NOT_ON_WINDOWS.items():
            if name in item.nodeid:
                item.add_marker(pytest.mark.skipif(sys.platform == "win32", reason=f"needs {lack}"))
        if "downloaded" in item.fixturenames:
            item.add_marker("slow")


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """An empty home and project, with no network and no embedder."""
    for name in (
        "MEMHINT_MODELS",
        "MEMHINT_DISABLE",
        "MEMHINT_DEBUG",
        "MEMHINT_API_KEY",
        "LLAMA_BASE_URL",
        "CLAUDE_CONFIG_DIR",
        "CLAUDE_PROJECT_DIR",
        "CLAUDE_CODE_PROJECT_DIR_NAME",
        "CODEX_HOME",
        "OPENCODE_CONFIG_DIR",
        "OPENCODE_DB",
        "XDG_CONFIG_HOME",
        "XDG_DATA_HOME",
        "PI_CODING_AGENT_DIR",
        "PI_MEMORY_DIR",
        "HF_TOKEN",
        "HF_ENDPOINT",
        "HF_HOME",
        "HF_HUB_CACHE",
        "HF_TOKEN_PATH",
        "HF_HUB_DISABLE_IMPLICIT_TOKEN",
        "HUGGING_FACE_HUB_TOKEN",
        "HUGGINGFACE_HUB_CACHE",
        "LLAMA_CACHE",
        "XDG_CACHE_HOME",
        "PI_CODING_AGENT_SESSION_DIR",
    ):
        monkeypatch.delenv(name, raising=False)
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path / "user"))
    monkeypatch.setenv("MEMHINT_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    (tmp_path / "project" / ".git").mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "project")
    yield write(tmp_path / "home", {"config.toml": 'embedder = "none"\n'})
    background.stop_all()


@pytest.fixture
def notes(tmp_path):
    """A memory folder with a few notes about nothing that a test asks for."""
    return write(tmp_path / "notes", FILLER)


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tiny")

    def model(family="llama", **options):
        path = folder / ("-".join([family, *(f"{key}={value}" for key, value in options.items())]) + ".gguf")
        return path if path.exists() else write_model(path, family, **options)

    return model


@pytest.fixture(scope="session")
def downloaded():
    try:
        with patch.dict(os.environ, ENVIRONMENT, clear=True):  # a test's own is offline
            return {name: fetch(local_model(parse_spec(name)), "always") for name in ("minilm-l6", "smollm2-135m")}
    except ModelError as error:
        if os.environ.get("CI"):
            raise
        pytest.skip(f"needs real models: {error}")


@pytest.fixture
def real_models(downloaded, home, monkeypatch):
    """The default embedder, and the judge `smollm2-135m`."""
    monkeypatch.setenv("MEMHINT_MODELS", str(MODEL_CACHE))
    (home / "config.toml").unlink()
    return downloaded


@pytest.fixture(params=["keywords", pytest.param("embedder", marks=pytest.mark.slow)])
def examples(request, tmp_path, home):
    """A copy of the example notes as the user's memory, searched without and with the default embedder."""
    folder = shutil.copytree(EXAMPLES / "memory", tmp_path / "examples")
    settings = PATIENT
    if request.param == "embedder":
        request.getfixturevalue("real_models")
        settings = PATIENT.replace('embedder = "none"\n', "")
        # Every test would embed the same notes again.
        (indexes := tmp_path.parent / "example-indexes").mkdir(exist_ok=True)
        (home / "cache").mkdir(exist_ok=True)
        (home / "cache/indexes").symlink_to(indexes)
    write(home, {"config.toml": f"{settings}memory = '{folder}'\n"})
    return folder


@pytest.fixture
def server():
    with model_server(f"## Objective\n{SEA}") as running:
        yield running


@pytest.fixture
def hub(monkeypatch):
    with model_hub() as running:
        monkeypatch.setenv("HF_ENDPOINT", running.url)
        monkeypatch.delenv("HF_HUB_OFFLINE")
        yield running


@pytest.fixture
def memory(notes, home):
    """The notes that the hosts' tests ask about, saved as the user's memory folder."""
    write(home, {"config.toml": f"{PATIENT}memory = '{notes}'\n"})
    return write(notes, NOTES)


@pytest.fixture
def sabotage(tmp_path):
    """An environment in which the process that ranks runs `code` as soon as it needs numpy, after noting its id."""

    def environment(code):
        note = f"import os, time; open({str(tmp_path / 'worker.pid')!r}, 'w').write(str(os.getpid()))"
        return {"PYTHONPATH": str(write(tmp_path / "sabotage", {"numpy/__init__.py": f"{note}\n{code}\n"}))}

    return environment
