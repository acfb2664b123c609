"""The HTTP client and the retry policy, for downloads and servers. httpx2 follows the proxy variables."""

import os
import re
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import httpx2

from memory_index.base import NO_DEADLINE, Deadline
from ranker.errors import ModelError

_FIRST_PAUSE_SECONDS = 0.25  # it doubles each time
_LONGEST_PAUSE_SECONDS = 30


def open_client(url: str, use_proxy: bool = True, **options: Any) -> httpx2.Client:
    # GNOME writes `socks://` for SOCKS 5, and httpx2 refuses that spelling even in a variable that it would not use.
    for name, value in list(os.environ.items()):
        if name.lower() in ("all_proxy", "http_proxy", "https_proxy") and value.startswith("socks://"):
            os.environ[name] = value.replace("socks", "socks5", 1)
    try:
        direct = None if use_proxy else httpx2.HTTPTransport(trust_env=url.startswith("https"))
        return httpx2.Client(base_url=url, transport=direct, **options)
    except (httpx2.InvalidURL, ValueError, OSError) as error:
        raise ModelError(f"Cannot connect to {url}. Check it, the proxy variables and SSL_CERT_FILE: {error}") from None


def with_retries(
    send: Callable[[], httpx2.Response], retries: int, deadline: Deadline = NO_DEADLINE
) -> httpx2.Response:
    """Ask a busy server again, as long as the pause that it wants is short and fits the deadline."""
    for attempt in range(retries):
        reply = send()
        pause = _pause(reply, attempt)
        if not is_busy(reply) or pause > min(deadline.remaining, _LONGEST_PAUSE_SECONDS):
            return reply
        reply.close()
        time.sleep(pause)
    return send()


def is_busy(reply: httpx2.Response) -> bool:
    return reply.status_code in (408, 429) or (reply.is_server_error and reply.status_code != 501)


def _pause(reply: httpx2.Response, attempt: int) -> float:
    if spent := re.search(r"\br=0; *t=(\d+)", reply.headers.get("ratelimit", "")):  # requests left, seconds to wait
        return float(spent[1])
    for header, unit in (("retry-after-ms", 0.001), ("retry-after", 1.0)):
        with suppress(KeyError, ValueError):
            return max(0.0, float(reply.headers[header]) * unit)
    return _FIRST_PAUSE_SECONDS * 2.0**attempt
