"""The three ways to play an episode of an app: a command, a warm worker, a service."""

import asyncio
import json
import secrets
import time
from collections.abc import Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass
from pathlib import Path
from subprocess import DEVNULL, PIPE
from tempfile import NamedTemporaryFile, TemporaryFile
from typing import IO, Protocol

from dyetrace.core.tracer import Failure
from dyetrace.errors import UsageError
from dyetrace.gateway.app_environment import without_keys
from dyetrace.gateway.launch.arguments import TASK as TASK
from dyetrace.gateway.launch.arguments import filled
from dyetrace.gateway.launch.processes import contents, end_group, running, tail, watch
from dyetrace.gateway.launch.service_readiness import is_up
from dyetrace.gateway.server import Gateway, Line
from dyetrace.gateway.session import Session
from dyetrace.reaper.client import Reaper
from dyetrace.reaper.process import kill_all

WORKER = Path(__file__).with_name("warm_worker.py")
SETTLING_SECONDS = 5.0
"""How long a service that listens may go on failing its first client."""


@dataclass(frozen=True)
class Launch:
    gateway: Gateway
    folder: str | None
    timeout: float
    last_reply: bool
    """The answer is the last agent's reply, and not what the app prints."""

    def printed(self, out: IO[bytes]) -> str | None:
        """The answer, if it is printed. The app may have read a real key from a file of its own."""
        return None if self.last_reply else without_keys(contents(out), self.gateway.keys)


class Launcher(Protocol):
    async def play(self, turns: Sequence[str], session: Session) -> str:
        """Play the turns, and return the end of stderr. A crash or a hang raises `Failure`."""

    async def close(self) -> None: ...


class Command:
    """A new process for each turn, with the task as an argument; or one, with it on stdin."""

    def __init__(self, launch: Launch, command: Sequence[str]) -> None:
        self._launch, self._command, self._reaper = launch, command, Reaper()

    async def play(self, turns: Sequence[str], session: Session) -> str:
        with self._launch.gateway.line() as line:
            line.session = session
            return await self.play_on(line, turns, session)

    async def play_on(self, line: Line, turns: Sequence[str], session: Session) -> str:
        conversation, stderr = secrets.token_hex(8), ""
        as_argument = any(TASK in word for word in self._command)
        for batch in [[turn] for turn in turns] if as_argument else [list(turns)]:
            for turn in batch:
                session.begin_turn(turn)
            values = {"task": batch[0], "conversation": conversation}
            command = [filled(word, values) for word in self._command]
            # On stdin, a line is a turn.
            lines = batch if len(batch) == 1 else [" ".join(turn.split()) for turn in batch]
            stdin = "" if as_argument else "".join(f"{text}\n" for text in lines)
            with TemporaryFile() as out:
                try:
                    stderr = await self.run(command, line, session, out, stdin)
                except Failure:
                    if printed := self._launch.printed(out):  # It is scored on what it did.
                        await session.end_turn(printed)
                    raise
                await session.end_turn(printed := self._launch.printed(out))
            if printed and len(batch) > 1:
                await session.end_turn(_last_answer(printed, session))
        return stderr

    async def run(
        self, command: Sequence[str], line: Line, session: Session, out: IO[bytes], stdin: str = ""
    ) -> str:
        """Return the end of stderr."""
        launch = self._launch
        # Files, not pipes: a pipe can fill up, or be held open by a child that outlives the app.
        with TemporaryFile() as feed, TemporaryFile() as err:
            feed.write(stdin.encode())
            feed.seek(0)
            streams = {"stdin": feed, "stdout": out, "stderr": err}
            app = running(command, line.environment, launch.folder, self._reaper, **streams)
            async with app as process:
                await watch(process.wait(), session, launch.timeout, out, err)
            return tail(err)

    async def close(self) -> None:
        self._reaper.close()


class Service:
    """One long-running process, and the user's client for each episode. One plays at a time."""

    def __init__(
        self, launch: Launch, serve: Sequence[str], client: Sequence[str], reset: Sequence[str]
    ) -> None:
        self._launch, self._serve, self._reset = launch, serve, reset
        self._client = Command(launch, client)
        self._stack, self._reaper = AsyncExitStack(), Reaper()
        self._up: tuple[Line, asyncio.subprocess.Process, IO[bytes]] | None = None

    async def play(self, turns: Sequence[str], session: Session) -> str:
        starting = self._up is None
        line, process, log = self._up = self._up or await self._start()
        deadline = time.monotonic() + self._launch.timeout
        not_up_at = time.monotonic()
        while True:
            try:
                if self._reset:
                    await self._reset_service(line, session)
                line.session = session
                return await self._client.play_on(line, turns, session) or tail(log)
            except Failure as failure:
                # Until the service listens, its client fails before any model is called.
                early = starting and not session.signatures
                if not (early and is_up(process.pid, str(failure))):
                    not_up_at = time.monotonic()
                is_refused = time.monotonic() - not_up_at > SETTLING_SECONDS
                may_come_up = process.returncode is None and time.monotonic() < deadline
                if early and may_come_up and not is_refused:
                    await asyncio.sleep(0.2)
                    continue
                detail = f"{failure}. The service{tail(log) or ' printed nothing'}"
                await self.close()  # What it was doing must not run on into the next episode.
                if early and is_refused:
                    raise UsageError(
                        "The service listens, but its client fails before any model is called. "
                        "Mend the client's command, or make it wait until the service is ready: "
                        f"{detail}"
                    ) from failure
                if early:
                    raise UsageError(f"The service did not come up: {detail}") from failure
                raise Failure(failure.fault.kind, detail) from failure
            finally:
                line.session = None

    async def close(self) -> None:
        self._up = None
        await self._stack.aclose()
        await self._client.close()
        self._reaper.close()

    async def _start(self) -> tuple[Line, asyncio.subprocess.Process, IO[bytes]]:
        line = self._stack.enter_context(self._launch.gateway.line())
        log = self._stack.enter_context(TemporaryFile())  # noqa: SIM115
        streams = {"stdin": DEVNULL, "stdout": log, "stderr": log}
        service = running(
            self._serve, line.environment, self._launch.folder, self._reaper, **streams
        )
        return line, await self._stack.enter_async_context(service), log

    async def _reset_service(self, line: Line, session: Session) -> None:
        try:
            with TemporaryFile() as out:
                await self._client.run(self._reset, line, session, out)
        except Failure as failure:
            raise Failure("interceptor", f"the reset command failed: {failure}") from failure


class Workers:
    """Interpreters that have imported the app once. Each episode is a fork of one."""

    def __init__(self, launch: Launch, python: str, file: str, function: str) -> None:
        self._launch, self._command = launch, [python, str(WORKER), file, function]
        self._idle: list[_Worker] = []
        self._reaper = Reaper()

    async def play(self, turns: Sequence[str], session: Session) -> str:
        worker = (
            self._idle.pop() if self._idle else _Worker(self._launch, self._command, self._reaper)
        )
        try:
            return await worker.play(turns, session)
        finally:
            if worker.ready:
                self._idle.append(worker)
            else:
                await worker.stack.aclose()

    async def close(self) -> None:
        while self._idle:
            await self._idle.pop().stack.aclose()
        self._reaper.close()


class _Worker:
    """Its URL lasts as long as it does, since clients made at import keep theirs."""

    def __init__(self, launch: Launch, command: list[str], reaper: Reaper) -> None:
        self.stack, self.ready = AsyncExitStack(), False
        self._launch, self._command, self._reaper = launch, command, reaper

    async def play(self, turns: Sequence[str], session: Session) -> str:
        if not self.ready:
            await self._start()
        self.ready = False
        with NamedTemporaryFile() as out, NamedTemporaryFile() as err:
            self._say({"out": out.name, "err": err.name})
            pid = await self._hear()
            self._line.session = session
            try:
                with self._reaper.watching(pid):
                    for turn in turns:
                        session.begin_turn(turn)
                        self._say(turn)
                        await watch(self._hear(), session, self._launch.timeout, out, err)
                        await session.end_turn(self._launch.printed(out))
            except Failure as failure:
                # A crash is the fork's status, so the worker has said all and awaits an episode.
                self.ready = failure.fault.kind == "crash"
                if not self.ready:
                    kill_all({pid})
                raise
            except asyncio.CancelledError:
                kill_all({pid})
                raise
            finally:
                self._line.session = None
                end_group(pid)
            # A worker whose episode broke off in another way is not used again.
            await self._hear()
            self.ready = True
            return tail(err)

    async def _start(self) -> None:
        launch = self._launch
        self._line = self.stack.enter_context(launch.gateway.line())
        self._log = self.stack.enter_context(TemporaryFile())  # noqa: SIM115
        streams = {"stdin": PIPE, "stdout": PIPE, "stderr": self._log}
        worker = running(
            self._command, self._line.environment, launch.folder, self._reaper, **streams
        )
        self._process = await self.stack.enter_async_context(worker)
        try:
            await asyncio.wait_for(self._hear(), launch.timeout)
        except (Failure, TimeoutError):
            name = ":".join(self._command[2:])
            raise UsageError(f"{self._command[0]} could not load {name}{tail(self._log)}") from None

    def _say(self, value: object) -> None:
        assert self._process.stdin
        self._process.stdin.write(json.dumps(value).encode() + b"\n")

    async def _hear(self) -> int:
        assert self._process.stdout
        if line := await self._process.stdout.readline():
            return int(line)
        raise Failure("interceptor", f"the warm worker died{tail(self._log)}")


def _last_answer(printed: str, session: Session) -> str:
    """Of all that a conversation printed: from the last reply on, or else the last line."""
    reply = session.last[1] if session.last else ""
    start = printed.rfind(reply) if reply else -1
    return printed[start:] if start >= 0 else printed.strip().rpartition("\n")[2]
