"""run.py takes a prebuilt binding that loads, and otherwise compiles. The real pip installs tiny stand-ins."""

import importlib.util
import io
import os
import platform
import pty
import re
import shutil
import socket
import subprocess
import tarfile
import venv
import zipfile
from contextlib import ExitStack, redirect_stderr, suppress
from pathlib import Path

import pip
import pytest
from helpers import ROOT, loopback_server, write

BINDING = """import helper
__version__ = "1.0"
def llama_backend_init(): {}
def llama_print_system_info(): return {!r}
"""
BUILD_SYSTEM = '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'
# Its "compile" prints $BUILD_OUTPUT, and hands over the wheel that lies beside it.
BACKEND = """import glob, os, shutil, sys
def build_editable(folder, *_, **__):
    return os.path.basename(shutil.copy(glob.glob("*.whl")[0], folder))
def build_wheel(folder, *_, **__):
    print(os.environ["BUILD_OUTPUT"], flush=True)
    if "error:" in os.environ["BUILD_OUTPUT"]:
        sys.exit(1)
    return build_editable(folder)
"""


def wheel(name, files, version="1.0", requires=None):
    """{file name: bytes}, uncompressed."""
    info = f"{name}-{version}.dist-info"
    metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\nProvides-Extra: dev\n"
    files = {
        f"{info}/METADATA": metadata + (f"Requires-Dist: {requires}\n" if requires else ""),
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        **files,
    }
    files[f"{info}/RECORD"] = "".join(f"{path},,\n" for path in [*files, f"{info}/RECORD"])
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        for path, text in files.items():
            archive.writestr(path, text)
    return {f"{name}-{version}-py3-none-any.whl": packed.getvalue()}


def binding(origin="prebuilt", on_import="", on_call="pass", version="1.0"):
    files = {f"llama_cpp/{origin}.so": "", "llama_cpp/__init__.py": BINDING.format(on_call, origin) + on_import}
    return wheel("llama_cpp_python", files, version, requires="helper")


def damaged(change):
    return {name: change(content) for name, content in binding().items()}


def with_page(files):
    return files | {"index.html": "".join(f'<a href="{name}">{name}</a>' for name in files).encode()}


@pytest.fixture
def run(tmp_path, monkeypatch):
    """run.py, in a project whose usual index has the binding only as source."""
    project = write(
        tmp_path / "clone",
        {"pyproject.toml": f'{BUILD_SYSTEM}[tool.x]\npin = "llama-cpp-python==1.0"\n', "backend.py": BACKEND}
        | wheel("project", {}, requires="llama-cpp-python==1.0"),
    )
    usual = tmp_path / "usual"
    write(usual / "helper", with_page(wheel("helper", {"helper.py": ""})))
    source = write(tmp_path / "source", {"pyproject.toml": BUILD_SYSTEM, "backend.py": BACKEND} | binding("compiled"))
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w:gz") as archive:
        archive.add(source, "llama_cpp_python-1.0")
    write(usual / "llama-cpp-python", with_page({"llama_cpp_python-1.0.tar.gz": packed.getvalue()}))
    for name in [name for name in os.environ if name.startswith("PIP_") or name == "CMAKE_ARGS"]:
        monkeypatch.delenv(name)
    settings = {"CONFIG_FILE": os.devnull, "INDEX_URL": usual.as_uri(), "CACHE_DIR": tmp_path / "cache"}
    for name, value in settings.items():
        monkeypatch.setenv(f"PIP_{name}", str(value))
    monkeypatch.setenv("MEMHINT_WHEEL_INDEX", "")
    monkeypatch.setenv("BUILD_OUTPUT", "[1/2] g++\n[2/2] g++")

    # Linking this pip in saves the seconds that installing one takes. A real venv.create would write through the link.
    venv.create(project / ".venv", symlinks=True)
    (next(project.glob(".venv/lib/*/site-packages")) / "pip").symlink_to(Path(pip.__file__).parent)
    monkeypatch.setattr(venv, "create", lambda *_, **__: None)
    spec = importlib.util.spec_from_file_location("run", shutil.copy(ROOT / "run.py", project))
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    module.INDEX_SECONDS = 600  # however busy the machine is
    return module


@pytest.fixture
def offer(monkeypatch):
    """Serves wheels as the prebuilt index, and returns the list of paths that it is asked for."""

    def serve(wheels):
        asked = []

        def handle(request):
            asked.append(request.path)
            body = wheels.get(request.path.rpartition("/")[2])
            request.send_response(200)
            request.send_header("Content-Type", "application/zip" if body else "text/html")
            request.end_headers()
            request.wfile.write(body or with_page(wheels)["index.html"])

        monkeypatch.setenv("MEMHINT_WHEEL_INDEX", servers.enter_context(loopback_server(handle)) + "/cpu")
        return asked

    with ExitStack() as servers:
        yield serve


def installed(run):
    """Which build is imported. No other build may have left a file."""
    code = "import llama_cpp; print(llama_cpp.llama_print_system_info())"
    origin = subprocess.check_output([run.PYTHON, "-c", code], text=True).strip()
    assert [path.stem for path in run.ENVIRONMENT.glob("lib/*/site-packages/llama_cpp/*.so")] == [origin]
    return origin


def test_a_good_wheel_is_taken_without_its_dependencies_and_nothing_is_compiled(run, offer, capsys):
    asked = offer(binding() | wheel("helper", {"helper.py": "raise ImportError"}, version="2.0"))
    run.set_up()
    assert installed(run) == "prebuilt"
    assert "Compiling" not in capsys.readouterr().err
    assert set(asked) == {"/cpu/llama-cpp-python/", "/cpu/llama-cpp-python/llama_cpp_python-1.0-py3-none-any.whl"}


BAD_WHEELS = {
    "fails on import": (binding(on_import="import ctypes; ctypes.CDLL('absent.so')"), "does not load"),
    "aborts on import": (binding(on_import="import os; os.abort()"), "does not load"),
    "aborts when called": (binding(on_call="import os; os.abort()"), "does not load"),
    "cut short": (damaged(lambda content: content[:200]), "no usable wheel"),
    "one damaged file": (damaged(lambda content: content.replace(b"import helper", b"import he1per")), "corrupt"),
    "another version": (binding(version="0.9"), "no usable wheel of llama-cpp-python==1.0"),
}


@pytest.mark.parametrize(("wheels", "reason"), BAD_WHEELS.values(), ids=BAD_WHEELS)
def test_a_bad_wheel_gives_way_to_the_compile(run, offer, capsys, wheels, reason):
    offer(wheels)
    run.set_up()
    assert installed(run) == "compiled"
    assert reason in capsys.readouterr().err


@pytest.mark.parametrize("port", ["closed", "silent"])
def test_an_index_out_of_reach_gives_way_to_the_compile(run, monkeypatch, capsys, port):
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        if port == "silent":
            reserved.listen()
            run.INDEX_SECONDS = 1
            monkeypatch.setenv("PIP_TIMEOUT", "3600")  # so only run.py's deadline can end the wait
        monkeypatch.setenv("MEMHINT_WHEEL_INDEX", f"http://127.0.0.1:{reserved.getsockname()[1]}")
        run.set_up()
    assert installed(run) == "compiled"
    assert "did not answer" in capsys.readouterr().err


def test_pip_reuses_a_build_but_cmake_args_get_their_own_and_no_wheel(run, offer, monkeypatch, capsys):
    def compiles():
        subprocess.check_call([*run.PIP, "uninstall", "--quiet", "--yes", run.BINDING])
        run.STAMP.unlink(missing_ok=True)
        run.set_up()
        return "Compiling" in capsys.readouterr().err

    assert compiles()
    assert not compiles()
    asked = offer(binding())
    monkeypatch.setenv("CMAKE_ARGS", "-DGGML_CUDA=on")
    assert compiles()
    assert (installed(run), asked) == ("compiled", [])


def test_an_update_keeps_the_build_that_is_there(run, offer):
    run.set_up()
    asked = offer(binding())
    run.STAMP.write_text("of an older pyproject.toml")
    run.set_up()
    assert (installed(run), asked) == ("compiled", [])


@pytest.mark.parametrize(
    ("system", "machine", "kind"), [("Darwin", "arm64", "metal"), ("Darwin", "x86_64", ""), ("Linux", "aarch64", "cpu")]
)
def test_the_default_index_fits_the_machine(run, monkeypatch, system, machine, kind):
    monkeypatch.setattr(platform, "system", lambda: system)
    monkeypatch.setattr(platform, "machine", lambda: machine)
    assert run.wheel_index() == ""
    monkeypatch.delenv("MEMHINT_WHEEL_INDEX")
    assert run.wheel_index() == (kind and f"{run.WHEELS}/{kind}")


def test_a_log_gets_a_line_for_each_tenth_of_the_build(run, monkeypatch, capsys):
    monkeypatch.setenv("BUILD_OUTPUT", "\n".join(f"[{step}/50] g++ -c\nwarning: x[1/2]" for step in range(1, 51)))
    run.set_up()
    shown = capsys.readouterr().err
    assert [int(percent) for percent in re.findall(r"(\d+)%\n", shown)] == [2, *range(10, 101, 10)]
    assert "g++" not in shown


def test_a_terminal_gets_one_line_that_updates(run, monkeypatch):
    monkeypatch.setenv("BUILD_OUTPUT", "[  1%] Building\n[  2%] Building\n[100%] Built target llama")
    ours, theirs = pty.openpty()
    with os.fdopen(theirs, "w") as terminal, redirect_stderr(terminal):
        run.set_up()
    shown = b""
    with suppress(OSError):
        while chunk := os.read(ours, 4096):
            shown += chunk
    os.close(ours)
    assert re.search(rb"\r[^\n]* 1%\r[^\n]* 2%\r[^\n]* 100%\r\n$", shown)


def test_a_failed_compile_shows_its_end_and_the_advice(run, monkeypatch):
    monkeypatch.setenv("BUILD_OUTPUT", "the beginning\n" + "warning\n" * 200 + "ggml.c:1: error: no such header")
    with pytest.raises(SystemExit, match=r"docs/install\.md names the compiler or wheel to get\.$") as failure:
        run.set_up()
    assert "ggml.c:1: error: no such header" in failure.value.code
    assert "the beginning" not in failure.value.code
    assert not run.STAMP.exists()
