"""One far process, from the login shell's first line to the requests that it answers."""

import contextlib
import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
import time
import warnings
import weakref
from pathlib import Path
from typing import IO, Any

from anybatch import ConfigError, Remote
from anybatch_remote._ssh import bundle
from anybatch_remote._ssh.login import Login
from anybatch_remote._wire import errors, frames, values
from anybatch_remote._wire.frames import Channel, Cut

_START_SECONDS = 180.0  # a login node's profile can be very slow
_EXIT_SECONDS = 2.0
_SSH_FAILED = 255
_SETUP_FAILED = 97
_KEPT_BYTES = 2000  # of what a login prints
_UNSAFE = re.compile(rb"[^A-Za-z0-9 _.,:;=/(){}\[\]<>|&*+#~-]")


def start_lines(remote: Remote, mark: str) -> bytes:
    """For the login shell, which may be bash, tcsh, zsh or fish. They all read these lines alike."""
    here = Path(__file__).parent
    loader = f"{(here / 'loader.py').read_text()}\nmain{mark, bundle.fingerprint(), bundle.series()!r}\n"
    given = {"mark": mark, "loader": loader, "python": remote.python or ""}
    script = "".join(f"{name}={shlex.quote(value)}\n" for name, value in given.items())
    script += (here / "boot.sh").read_text()
    escaped = _UNSAFE.sub(lambda match: b"\\%03o" % match[0][0], os.fsencode(script))
    setup = "".join(f"{line.strip()} || exit {_SETUP_FAILED}\n" for line in remote.setup)
    return os.fsencode(setup) + b"""exec /bin/sh -c 'eval "$(printf "%s")"'\n""" % escaped


def _end(process: "subprocess.Popen[bytes]", complaints: IO[bytes]) -> None:
    process.kill()
    process.wait()
    _close_files(process, complaints)


def _close_files(process: "subprocess.Popen[bytes]", complaints: IO[bytes]) -> None:
    for file in (process.stdin, process.stdout, complaints):
        if file:
            file.close()


class Connection:
    """For one thread at a time. Raises `Cut` if ssh fails, and `ConfigError` if the far side cannot start.

    Attributes:
        home: The user's home on the cluster.
        python: The cluster's interpreter that is most like this one.
        watched: How many jobs of each watch the far process has been given.
    """

    def __init__(self, remote: Remote, login: Login, backend: str | None) -> None:
        self._remote = remote
        self._complaints = tempfile.TemporaryFile()  # noqa: SIM115 (a shared login would hold a pipe open)
        self._process = login.start_shell(self._complaints)
        self.close = weakref.finalize(self, _end, self._process, self._complaints)
        assert self._process.stdin and self._process.stdout
        self.channel = Channel(self._process.stdout.fileno(), self._process.stdin.fileno())
        self._printed = b""
        self.watched: dict[str, int] = {}
        try:
            facts = self._start()
            self.home: str = facts["home"]
            version = "{}.{}".format(*sys.version_info)
            self.python: str = facts["pythons"].get(version) or facts["python"]
            settings = values.encode(remote.settings)
            self.channel.send({"op": "open", "backend": backend, "settings": settings})
        except Cut:
            raise self._why_not_started() from None
        except BaseException:
            self.close()
            raise

    def _start(self) -> Any:
        mark, host = os.urandom(12).hex(), self._remote.host
        self.channel.write(start_lines(self._remote, mark))
        word, rest = self._line_after(mark)
        if word == "bring":
            code = bundle.build()
            self.channel.write(len(code).to_bytes(8) + code)
            word, rest = self._line_after(mark)
        if word == "ready" and (facts := json.loads(rest))["version"] == frames.VERSION:
            return facts
        if word == "no-python":
            wanted = self._remote.python or "python3"
            raise ConfigError(
                f"{host} has no Python 3.11 or later ({wanted} gives {rest!r}). Under "
                f'[remotes."{host}"] in the configuration, name one with python = "/path/to/python", '
                'or load one with setup = ["module load python"]'
            )
        if word == "unwritable":
            raise ConfigError(f"cannot bring anybatch to {host}, in {rest}. Make room there")
        raise ConfigError(
            f"{host} has {rest}, which cannot talk to this anybatch {bundle.series()}. A site's own "
            "installation is used so that its rules apply: install its version here, or ask for it to be "
            "upgraded"
        )

    def _line_after(self, mark: str) -> tuple[str, str]:
        """Its first word and the rest. Whatever a login prints before it is passed over."""
        deadline = time.monotonic() + _START_SECONDS
        while not (found := re.search(rb"%s (\S+) ?(.*)\n" % mark.encode(), self._printed)):
            if not frames.is_readable(self.channel.source, max(0, deadline - time.monotonic())):
                raise ConfigError(
                    f"the login shell on {self._remote.host} started no command in {_START_SECONDS:g} s: "
                    f"see that nothing in its profile or in `setup` waits for input{self._last_words()}"
                )
            if not (data := os.read(self.channel.source, frames.CHUNK_BYTES)):
                raise Cut
            self._printed = self._printed[-frames.CHUNK_BYTES :] + data
        self._printed = self._printed[found.end() :]
        return os.fsdecode(found[1]), os.fsdecode(found[2])

    def _why_not_started(self) -> Exception:
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(_EXIT_SECONDS)
        status, complaint, last_words = self._process.returncode, self._complaint(), self._last_words()
        self.close()
        if status is None or status < 0 or status == _SSH_FAILED:
            return Cut(complaint)
        what = "a line of `setup` failed" if status == _SETUP_FAILED else f"the login ended with {status}"
        return ConfigError(f"anybatch did not start on {self._remote.host}: {what}{last_words}")

    def _complaint(self) -> str:
        size = os.fstat(self._complaints.fileno()).st_size
        text = os.pread(self._complaints.fileno(), _KEPT_BYTES, max(0, size - _KEPT_BYTES))
        return text.decode(errors="replace").replace("\r", "").strip()

    def _last_words(self) -> str:
        text = self._complaint() or self._printed[-_KEPT_BYTES:].decode(errors="replace").strip()
        return f". It printed:\n{text}" if text else ""

    def leave(self) -> None:
        """Let go of it, and let ssh end by itself once the far process has read all."""
        self.close.detach()
        self._process.returncode = 0  # or Python would warn that it still runs
        _close_files(self._process, self._complaints)

    def call(self, op: str, **arguments: Any) -> Any:
        """Send a request, and return its answer or raise its error."""
        self.channel.send({"op": op, **arguments})
        return value_of(self.channel.receive()[0])


def value_of(answer: frames.Header) -> Any:
    for message in answer.get("warnings", ()):
        warnings.warn(str(message), stacklevel=2)
    if "error" in answer:
        raise Refusal(errors.revive(answer))
    return answer["value"]


class Ticket:
    """Makes a request one that the far side does only once, however often it is sent."""

    def __init__(self) -> None:
        self._id = os.urandom(12).hex()
        self._made = time.time()  # the monotonic clock stops while a laptop sleeps

    def now(self) -> frames.Header:
        return {"id": self._id, "age": time.time() - self._made}


class Refusal(Exception):
    """Carries the far side's error, after which the connection is still in order."""

    def __init__(self, error: Exception) -> None:
        super().__init__(error)
        self.error = error
