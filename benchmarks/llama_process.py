"""A real llama-server on a loopback port, for the benchmarks and the tests."""

import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx2


@contextmanager
def llama_server(program: str, model: Path | None, *flags: str) -> Iterator[str]:
    """Yields its URL once the model is loaded. Without a model it is a router."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [program, *(["-m", str(model)] if model else []), "--host", "127.0.0.1", "--port", str(port), *flags]
    url = f"http://127.0.0.1:{port}"
    with tempfile.TemporaryFile() as log, subprocess.Popen(command, stdout=log, stderr=log) as process:
        try:
            while not _is_healthy(url):
                if process.poll() is not None:
                    log.seek(0)
                    raise RuntimeError(f"llama-server ended: {log.read()[-2000:].decode(errors='replace')}")
                time.sleep(0.05)
            yield url
        finally:
            process.terminate()


def _is_healthy(url: str) -> bool:
    with suppress(httpx2.HTTPError):
        return httpx2.get(f"{url}/health", trust_env=False, verify=False).is_success
    return False
