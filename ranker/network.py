"""The HTTP client for downloads and servers. httpx2 follows the proxy variables, and trusts what the system trusts."""

import os
from typing import Any

import httpx2

from ranker.errors import ModelError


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
