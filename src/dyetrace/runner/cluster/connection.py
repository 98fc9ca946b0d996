"""Joining a Ray cluster, or starting one on this machine that talks to no other."""

import os
import socket
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec
from logging import ERROR

from dyetrace.errors import RunStopped, UsageError, describe

Variables = Mapping[str, str | None]


def check_installed() -> None:
    if not find_spec("ray"):
        raise UsageError(
            '--ray needs the `ray` extra. In a clone of dyetrace, run: pip install ".[ray]"'
        )


@contextmanager
def connected(address: str) -> Iterator[Variables]:
    """Yields the variables that a worker must set back, to have the driver's environment."""
    with ExitStack() as stack:
        changes = stack.enter_context(on_loopback()) if address == "local" else {}
        before = {name: os.environ.get(name) for name in changes}
        set_variables(changes)
        try:
            import ray

            if not ray.is_initialized():
                stack.callback(ray.shutdown)
                ray.init(address, include_dashboard=False, logging_level=ERROR, log_to_driver=False)
        except Exception as error:
            raise RunStopped(f"Cannot reach Ray at {address}: {describe(error)}") from error
        finally:
            set_variables(before)
        yield before


@contextmanager
def on_loopback() -> Iterator[dict[str, str]]:
    """The variables under which Ray listens on loopback, and sends nothing anywhere else.

    A head node asks the clouds' metadata addresses where it is, even with usage statistics off.
    Those requests go to a proxy that refuses them: a port that is held, and never listened on.
    """
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        yield {
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            "http_proxy": f"http://127.0.0.1:{closed.getsockname()[1]}",
            "no_proxy": "127.0.0.1,localhost",
        }


def set_variables(variables: Variables) -> None:
    for name, value in variables.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value
