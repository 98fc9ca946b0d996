import pytest

from loopback import HELLO, Server, ask
from scripts import only


@pytest.mark.parametrize(
    ("no_proxy", "is_direct"),
    [
        ("*", True),
        ("a.invalid, *", True),
        ("127.0.0.2:{port}", True),
        ("127.0.0.0/30", True),
        ("a.invalid,127.0.0.4/30", False),
    ],
)
def test_no_proxy_decides_whether_a_call_goes_through_the_proxy(
    server, monkeypatch, no_proxy, is_direct
):
    # 127.0.0.1 is never proxied, so the provider listens beside it.
    with Server("127.0.0.2") as provider:
        port = provider.url.removesuffix("/v1").rpartition(":")[2]
        monkeypatch.delenv("no_proxy", raising=False)
        monkeypatch.setenv("NO_PROXY", no_proxy.format(port=port))
        monkeypatch.setenv("http_proxy", server.url.removesuffix("/v1"))
        ask("openai/m", HELLO, base_url=provider.url)
    assert (len(provider.bodies), len(server.bodies)) == (is_direct, not is_direct)


@pytest.mark.parametrize(
    ("given", "seen"), [("*", "*"), ("a.invalid,*", "*"), ("a.invalid", "a.invalid,127.0.0.1")]
)
def test_a_scanned_app_keeps_its_no_proxy(scan, monkeypatch, given, seen):
    monkeypatch.delenv("no_proxy", raising=False)
    monkeypatch.setenv("NO_PROXY", given)
    source = 'ask("You are a a.", task); print(os.environ["NO_PROXY"], os.environ["no_proxy"])'
    assert only(scan(source).episodes())["answer"] == f"{seen} {seen}"
