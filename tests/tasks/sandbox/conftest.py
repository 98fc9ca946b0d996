import pytest

from dyetrace.tasks import sandbox
from dyetrace.tasks.sandbox import bubblewrap


@pytest.fixture(autouse=True)
def low_caps(monkeypatch):
    caps = sandbox.Caps(cpu_seconds=0.2, memory_bytes=2**27, output_bytes=2**16)
    monkeypatch.setattr(sandbox, "CAPS", caps)
    sandbox._verdict.cache_clear()


@pytest.fixture
def monty_alone(monkeypatch):
    monkeypatch.setattr(bubblewrap, "find", lambda: None)


@pytest.fixture
def both():
    if not bubblewrap.find():
        pytest.skip("bubblewrap is not installed, or may not make namespaces here")


@pytest.fixture(params=["monty_alone", "both"])
def each_sandbox(request):
    request.getfixturevalue(request.param)
