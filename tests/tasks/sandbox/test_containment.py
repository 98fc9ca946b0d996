import os
import socket
import subprocess
import sys
from contextlib import suppress
from dataclasses import replace

import pytest

from dyetrace.errors import Uncheckable
from dyetrace.tasks import sandbox


def is_solved(*program):
    with suppress(Uncheckable):
        return sandbox.completes(program)
    return False


@pytest.mark.parametrize(
    "code",
    [
        "while True: pass",
        "held = []\nwhile True: held.append('x' * 2**20 + str(len(held)))",
        "while True: print('x' * 1000)",
        "def f(): f()\nf()",
    ],
    ids=["time", "memory", "output", "stack"],
)
def test_going_over_a_cap_is_wrong(each_sandbox, code, capfd):
    assert sandbox.completes((code,)) is False
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    "code",
    [
        "raise SystemExit",
        "import sys; sys.exit(0)",
        "import os; os._exit(0)",
        "print('finished'); print('0' * 32, 'finished'); raise SystemExit",
        "import sys; sys.excepthook = lambda *_: None",
        "import builtins; builtins.exec = lambda *_: None",
        "import atexit, os; atexit.register(os._exit, 0)",
    ],
)
def test_only_reaching_the_end_is_a_pass(each_sandbox, code):
    assert not is_solved(code, "assert False")


def test_a_file_of_the_host_is_neither_read_nor_written(each_sandbox, tmp_path):
    secret = tmp_path / "secret"
    secret.write_text("before")
    assert not is_solved(f"open({str(secret)!r}).read()")
    assert not is_solved(f"open({str(secret)!r}, 'w').write('after')")
    assert secret.read_text() == "before"


def test_a_listener_on_loopback_is_not_reached(each_sandbox):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        assert not is_solved(f"import socket; socket.socket().connect({listener.getsockname()})")
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()


def test_one_program_leaves_nothing_for_the_next(each_sandbox):
    assert sandbox.completes(("left = 1",))
    assert not sandbox.completes(("left",))


def test_cpython_sees_only_itself_and_can_write_nowhere(both):
    code = """
import os
assert not os.environ and os.getuid() != 0
assert set(os.listdir("/")) <= {"python", "lib", "lib64"}
library = os.path.dirname(os.__file__)
packages = [f"{library}/{name}" for name in os.listdir(library) if name.endswith("-packages")]
assert not any(os.listdir(folder) for folder in packages if os.path.isdir(folder))
for folder in ["/", "/python/lib", library, *packages]:
    assert not os.access(folder, os.W_OK)
"""
    assert sandbox.completes((code,))


@pytest.mark.parametrize("call", ["os.fork()", "os.memfd_create('m')", "socket.socket()"])
def test_cpython_gets_no_process_hidden_memory_or_socket(both, call):
    code = f"import os, socket\ntry: {call}\nexcept PermissionError: refused = True"
    assert sandbox.completes((code, "assert refused"))


def test_code_that_only_waits_is_ended_without_a_verdict(each_sandbox, monkeypatch):
    monkeypatch.setattr(sandbox, "CAPS", replace(sandbox.CAPS, wall_seconds=0.3))
    with pytest.raises(Uncheckable):
        sandbox.completes(("import time; time.sleep(600)",))


@pytest.mark.skipif(sys.platform == "win32", reason="waits for children as POSIX does")
def test_monty_is_loaded_late_and_nothing_is_left_behind():
    script = """
import os, sys
from dyetrace.tasks import sandbox
assert "pydantic_monty" not in sys.modules
assert sandbox.completes(("pass",)) and not sandbox.completes(("assert False",))
try:
    while os.wait(): pass  # Hangs if a worker lives on.
except ChildProcessError:
    print("no children")
"""
    ended = subprocess.run(
        [sys.executable, "-X", "dev", "-c", script],
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert (ended.stdout, ended.stderr) == ("no children\n", "")
