"""Which servers are reached through the proxy that the environment names."""

import ipaddress
import re
import urllib.request
from contextlib import suppress
from urllib.parse import SplitResult

_LOOPBACK = ("localhost", "127.0.0.1", "::1")


def proxy_for(url: SplitResult) -> str | None:
    """`NO_PROXY` may list `*`, hosts, domains, `HOST:PORT` and networks such as `10.0.0.0/8`."""
    host, proxies = url.hostname or "", urllib.request.getproxies()
    exempt = _entries(proxies.get("no", ""))
    is_direct = (
        host in _LOOPBACK
        or "*" in exempt
        or any(_in_network(host, entry) for entry in exempt)
        or urllib.request.proxy_bypass(url.netloc.rpartition("@")[2])
    )
    return None if is_direct else proxies.get(url.scheme)


def exempting(no_proxy: str, host: str) -> str:
    """A value of `NO_PROXY` that covers `host` too. Most clients heed `*` only if it is alone."""
    if "*" in _entries(no_proxy):
        return "*"
    return f"{no_proxy},{host}" if no_proxy else host


def _entries(no_proxy: str) -> list[str]:
    return re.findall(r"[^,\s]+", no_proxy)


def _in_network(host: str, network: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host) in ipaddress.ip_network(network, strict=False)
    return False
