import gc
import io
import json
import os
import subprocess
import sys
import threading
import time
from contextlib import chdir, closing, contextmanager, nullcontext, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from unittest.mock import patch

import ranker.cli
from memory_index.base import Run
from memory_index.store import Store
from ranker import Ranker, storage
from ranker.folders import find_sources
from ranker.indexing import build_index
from ranker.records import history
from ranker.settings.config import load_settings
from ranker.workspace import Workspace

ROOT = Path(__file__).parent.parent
EXAMPLES = ROOT / "examples"
COMMAND = [sys.executable, "-m", "ranker"]
FILLER = {
    "fonts.md": "# Fonts\nThe dashboard uses a condensed typeface.\n",
    "lunch.md": "# Lunch\nThe canteen closes early on holidays.\n",
    "tabs.md": "# Tabs\nIndent with four spaces everywhere.\n",
}


def memhint(*arguments, stdin=b"", status=0, env=None, cwd=None):
    """Run the real command. It gets a process only for its input, its environment or privileges, or a race."""
    words = list(map(str, arguments))
    is_racing = threading.current_thread() is not threading.main_thread()
    if stdin or env is not None or words[:1] == ["hook"] or COMMAND[0] != sys.executable or is_racing:
        done = subprocess.run(
            [*COMMAND, *words],
            input=stdin.encode() if isinstance(stdin, str) else stdin,
            capture_output=True,
            env=os.environ | (env or {}),
            cwd=cwd,
            timeout=900,
        )
    else:
        done = _in_process(words, cwd)
    done.stdout, done.stderr = done.stdout.decode(), done.stderr.decode()
    assert done.returncode == status, done.stderr
    assert "Traceback" not in done.stderr
    return done


def _in_process(words, cwd):
    streams = {name: io.TextIOWrapper(io.BytesIO(), write_through=True) for name in ("stdin", "stdout", "stderr")}
    code, thresholds = 0, gc.get_threshold()
    with (
        patch.multiple(sys, argv=["memhint", *words], **streams),
        patch.object(ranker, "_PROCESS_STARTED", time.perf_counter()),
        patch.dict(os.environ),
        chdir(cwd) if cwd else nullcontext(),
    ):
        try:
            ranker.cli.main()
        except SystemExit as ending:
            code = ending.code or 0
    gc.set_threshold(*thresholds)
    return subprocess.CompletedProcess(words, code, *(streams[name].buffer.getvalue() for name in ("stdout", "stderr")))


def memhint_json(*arguments, **options):
    return json.loads(memhint(*arguments, "--json", **options).stdout)


def on_a_terminal(*arguments):
    """The lines that the real command shows on a terminal of 80 by 24."""
    import pty
    import termios

    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, 80))
    env, shown = os.environ | {"TERM": "dumb", "COLUMNS": "", "LINES": ""}, b""
    with subprocess.Popen([*COMMAND, *map(str, arguments)], stdout=theirs, env=env):
        os.close(theirs)
        with suppress(OSError):
            while chunk := os.read(ours, 4096):
                shown += chunk
    os.close(ours)
    return shown.decode().splitlines()


def write(folder, files):
    for name, content in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    return folder


def index(folder):
    """What `index --json` prints, without the cost of a process."""
    settings = load_settings()
    with Workspace(settings.config) as workspace:
        return vars(build_index(workspace, find_sources(settings, [folder]), Run()))


def blocks(folder, name=None):
    return [block for block in index(folder)["blocks"] if name in (None, Path(block["path"]).name)]


def rank(folder, text, judge="none", strategy=None, **options):
    with Ranker(memory=[folder], judge=judge, strategy=strategy) as ranker:
        return ranker.rank(text, **options)


def recorded():
    """The hooks' runs, oldest first."""
    return list(history.runs(Run()))[::-1]


def names(ranking):
    return [Path(result.path).name for result in ranking.results]


def best(folder, text):
    """The name of the note that ranks first, ahead of every other."""
    first, *others = rank(folder, text).results
    assert all(first.score > other.score for other in others)
    return Path(first.path).name


@contextmanager
def loopback_server(handle):
    """Serves `handle(request)` for GET and POST, and yields the base URL."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            with suppress(ConnectionError):  # the client may have been killed, or given up
                handle(self)

        do_POST = do_GET

        def reply(self, body, status=200, headers=None, length=None):
            body = body if isinstance(body, bytes) else json.dumps(body).encode()
            self.send_response(status)
            for key, value in {"Content-Length": length or len(body), **(headers or {})}.items():
                self.send_header(key, str(value))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.02}, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def eventually(condition, seconds=60):
    ends_at = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < ends_at, "it never happened"
        time.sleep(0.05)
    return result


def worker_id(tmp_path):
    """Of the sabotaged process that ranks, once it has started."""
    noted = tmp_path / "worker.pid"
    return int(eventually(lambda: noted.exists() and noted.read_text()))


def is_gone(process_id):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(process_id)], capture_output=True, text=True).stdout
    return state.strip()[:1] in ("", "Z")


def is_indexed(name):
    """Without bringing the index up to date."""
    (path,) = storage.cache().glob("indexes/notes-*.sqlite")
    with closing(Store(path, Run())) as store:
        return any(Path(note).name == name for note in store.guarded(store.stored))


def hinted_names(ranking):
    return [Path(result.path).name for result in ranking.results if result.hinted]


def hook_event(name, **fields):
    return json.dumps({"session_id": "../s", "cwd": str(Path.cwd()), "hook_event_name": name} | fields)


def hook_prompt(text, *flags, env=None, **fields):
    """What Claude Code's hook answers to a prompt."""
    event = hook_event("UserPromptSubmit", prompt=text, **fields)
    return json.loads(memhint("hook", "claude-code", *flags, stdin=event, env=env).stdout or "{}")


def commit(files, days_ago=30):
    """Write the files in the working folder, and commit them with the real git."""
    at = f"{int(time.time() - days_ago * 24 * 3600)} +0000"
    git = ["git", "-c", "user.name=Test", "-c", "user.email=test@example.com"]
    write(Path.cwd(), files)
    for command in (["init", "-q"], ["add", "-A"], ["commit", "-qm", "Change"]):
        subprocess.run([*git, *command], check=True, env=os.environ | {"GIT_AUTHOR_DATE": at, "GIT_COMMITTER_DATE": at})
