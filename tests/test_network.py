"""Downloads and judges behind proxies and a private certificate authority, all on loopback."""

import os
import select
import socket
import ssl
import sys
import threading
from contextlib import ExitStack, suppress
from socketserver import ThreadingTCPServer
from urllib.parse import urlsplit

import pytest
import trustme
from helpers import memhint, memhint_json, rank, write
from test_remote_judges import CANTEEN, running

pytestmark = pytest.mark.slow

only_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's addresses or its trust store")


def socks(client):
    client.recv(257)
    client.sendall(b"\5\0")
    client.recv(262)
    client.sendall(b"\5\0\0\1" + bytes(6))
    return client


def tunnel(client):
    with client.makefile("rb") as head:
        assert head.readline().startswith(b"CONNECT ")
        while head.readline().strip():
            pass
    client.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
    return client


@pytest.fixture
def front(monkeypatch):
    """Starts a server that greets a client, and then joins it to one port, whichever host it asked for."""
    for name in [name for name in os.environ if name.lower().endswith("_proxy") or name.startswith("SSL_CERT_")]:
        monkeypatch.delenv(name)

    def start(greet, port, address="127.0.0.1"):
        def handle(client, *_):
            server.clients += 1
            with suppress(OSError), greet(client) as near, socket.create_connection(("127.0.0.1", port)) as far:
                while data := (ready := select.select([near, far], [], [])[0][0]).recv(2**16):
                    (far if ready is near else near).sendall(data)

        server = servers.enter_context(ThreadingTCPServer((address, 0), handle))
        server.daemon_threads, server.clients, server.port = True, 0, server.server_address[1]
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        servers.callback(server.shutdown)
        return server

    with ExitStack() as servers:
        yield start


@pytest.fixture
def secured(front, tmp_path, monkeypatch):
    """Puts TLS before a server, and gives its port. SSL_CERT_FILE names the authority."""
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1", "judge.invalid").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "authority.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "authority.pem"))
    return lambda url: front(lambda client: context.wrap_socket(client, server_side=True), urlsplit(url).port).port


@pytest.fixture
def hub_port(hub, secured, tiny, monkeypatch):
    hub.repositories["lab/tiny"] = {"tiny.gguf": tiny().read_bytes()}
    monkeypatch.setenv("HF_ENDPOINT", f"https://127.0.0.1:{(port := secured(hub.url))}")
    return port


@pytest.fixture
def judge():
    with running("/v1") as service:
        yield service.url


def pull(env=None, status=0):
    return memhint("models", "pull", "lab/tiny", env=env, status=status).stderr


@pytest.mark.parametrize(
    ("variable", "scheme", "greet"),
    [("ALL_PROXY", "socks5h", socks), ("all_proxy", "socks", socks), ("HTTPS_PROXY", "http", tunnel)],
)
def test_downloads_and_judges_go_through_a_proxy(
    front, secured, hub_port, judge, notes, monkeypatch, variable, scheme, greet
):
    monkeypatch.setenv("NO_PROXY", "localhost,fd07:b51a::/64,10.0.0.0/8,[::1],*.internal")
    to_hub, to_judge = front(greet, hub_port), front(greet, secured(judge))
    pull({variable: f"{scheme}://127.0.0.1:{to_hub.port}/"})
    assert to_hub.clients
    env = {variable: f"{scheme}://127.0.0.1:{to_judge.port}/"}
    assert memhint_json("rank", CANTEEN, "--memory", notes, "--judge", "https://judge.invalid/v1", env=env)["judge"]


def test_a_range_in_no_proxy_is_obeyed(front, hub_port):
    proxy = front(tunnel, hub_port)
    pull({"HTTPS_PROXY": f"http://127.0.0.1:{proxy.port}", "NO_PROXY": "fe80::/10,127.0.0.0/8"})
    assert not proxy.clients


@pytest.mark.parametrize(("scheme", "said"), [("socks4", "scheme for proxy"), ("socks5", "timed out")])
def test_a_proxy_that_cannot_be_used_is_not_blamed_on_the_hub(front, hub_port, scheme, said):
    silent = front(lambda client: client, hub_port)  # it waits for the rest of a TLS record
    told = pull({"ALL_PROXY": f"{scheme}://me:hunter2@127.0.0.1:{silent.port}", "HF_HUB_DOWNLOAD_TIMEOUT": "1"}, 1)
    assert said in told
    assert "hunter2" not in told


@only_linux
@pytest.mark.parametrize("host", ["127.0.0.1", "localhost", "127.0.0.2", "0.0.0.0"])
def test_a_judge_on_this_machine_is_never_asked_through_a_proxy(front, judge, notes, monkeypatch, host):
    own = front(lambda client: client, urlsplit(judge).port, host if host == "127.0.0.2" else "127.0.0.1")
    proxy = front(lambda client: client, urlsplit(judge).port)
    monkeypatch.setenv("HTTP_PROXY", f"http://127.0.0.1:{proxy.port}")
    monkeypatch.setenv("ALL_PROXY", f"socks4://127.0.0.1:{proxy.port}")
    monkeypatch.setenv("SSL_CERT_FILE", "gone.pem")
    assert rank(notes, CANTEEN, judge=f"http://{host}:{own.port}/v1").judge
    assert not proxy.clients


@only_linux
def test_an_authority_is_trusted_once_the_system_or_the_environment_names_it(
    secured, hub_port, judge, notes, tmp_path, monkeypatch
):
    url, authority = f"https://127.0.0.1:{secured(judge)}/v1", os.environ["SSL_CERT_FILE"]
    assert rank(notes, CANTEEN, judge=url).judge
    monkeypatch.delenv("SSL_CERT_FILE")
    assert "CERTIFICATE_VERIFY_FAILED" in pull(status=1)
    assert "CERTIFICATE_VERIFY_FAILED" in rank(notes, CANTEEN, judge=url).warnings[0]
    # No test may add to the system's store, so OpenSSL says that it lies elsewhere.
    moved = f"import _ssl; _ssl.get_default_verify_paths = lambda: ('UNSET', {authority!r}, 'UNSET', '')"
    env = {"PYTHONPATH": str(write(tmp_path / "system", {"sitecustomize.py": moved}))}
    pull(env)
    assert memhint_json("rank", CANTEEN, "--memory", notes, "--judge", url, env=env)["judge"]
