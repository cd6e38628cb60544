"""The ssh command, and the one login that many commands share."""

import functools
import hashlib
import os
import re
import shutil
import signal
import socket
import subprocess
from pathlib import Path
from typing import IO

from anybatch import ConfigError
from anybatch_remote._places import state_folder

_ASKED = "ssh asks for a password, a code or a confirmation"
_NEEDS_A_PERSON = re.compile(
    f"Permission denied|Host key verification failed|Too many authentication failures|{_ASKED}"
)
_PROXY_FAILED = "UNKNOWN port 65535"
# BatchMode does not reach the ssh for a jump host, which would try empty passwords and so lock an account.
_REFUSE_TO_ASK = f'#!/bin/sh\necho "{_ASKED}" >&2\nkill "$PPID"\n'

# What the user's configuration must not change.
_FIXED = {"RequestTTY": "no", "RemoteCommand": "none", "ClearAllForwardings": "yes", "ForwardX11": "no"}
# By option: what `ssh -G` shows if the user has not set it, and ours for that case.
_UNLESS_SET = {
    "controlmaster": ("false", "auto"),
    "controlpersist": ("no", "12h"),
    "serveraliveinterval": ("0", "15"),
    "connecttimeout": ("none", "30"),
}


def needs_a_person(complaint: str) -> bool:
    """Whether ssh has failed in a way that trying again would not mend."""
    return _NEEDS_A_PERSON.search(complaint) is not None


class Login:
    """The way to one host, as the user's own ssh takes it."""

    def __init__(self, host: str) -> None:
        self._host = host

    @functools.cached_property
    def _command(self) -> list[str]:
        if not shutil.which("ssh"):
            raise ConfigError(
                "a remote is reached through ssh, which is not on PATH: install OpenSSH's client"
            )
        shown = subprocess.run(
            ["ssh", "-G", "--", self._host], stdin=subprocess.DEVNULL, capture_output=True, errors="replace"
        )
        if shown.returncode:
            raise ConfigError(f"ssh cannot use {self._host}: {shown.stderr.strip()}")
        configured = dict(line.partition(" ")[::2] for line in shown.stdout.splitlines())
        options = _FIXED | {
            name: ours for name, (unset, ours) in _UNLESS_SET.items() if configured.get(name, unset) == unset
        }
        if "controlpath" not in configured:
            sockets = Path(os.environ.get("XDG_RUNTIME_DIR") or Path.home() / ".ssh")
            sockets.mkdir(mode=0o700, exist_ok=True)
            # ssh's own %C would be the same for two hosts of one name behind different jump hosts.
            name = hashlib.sha256(f"{socket.gethostname()} {shown.stdout}".encode()).hexdigest()[:16]
            options["controlpath"] = f'"{str(sockets).replace("%", "%%")}/anybatch-{name}"'
        return ["ssh", *(f"-o{name}={value}" for name, value in options.items())]

    def is_open(self) -> bool:
        """Whether a connection is there to be shared. It asks no server."""
        check = [*self._command, "-O", "check", "--", self._host]
        return subprocess.run(check, stdin=subprocess.DEVNULL, capture_output=True).returncode == 0

    def prompt(self) -> bool:
        """Log in with the help of the person at the terminal, and leave the connection open."""
        done = subprocess.run(
            [*self._command, "--", self._host, "exit"],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            preexec_fn=_outlive_the_terminal,
        )
        return done.returncode != 255

    def start_shell(self, complaints: IO[bytes]) -> "subprocess.Popen[bytes]":
        """The user's login shell, which reads its commands from stdin. This never prompts."""
        return subprocess.Popen(
            [*self._command, "-oBatchMode=yes", "--", self._host],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=complaints,
            env=_never_asking(),
            start_new_session=True,  # Ctrl-C is for the far side to hear of, and must not end the connection
        )

    def explain(self, complaint: str) -> str:
        """ssh drops what a jump host says while it shares a connection, so this tries once without."""
        if not complaint.endswith(_PROXY_FAILED):
            return complaint
        alone = ["ssh", "-oControlPath=none", *self._command[1:], "-oBatchMode=yes", "--", self._host, "exit"]
        said = subprocess.run(
            alone,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="replace",
            env=_never_asking(),
            start_new_session=True,
        ).stderr
        lines = [
            line for line in said.splitlines() if not line.endswith(_PROXY_FAILED) and "kex_" not in line
        ]
        return "\n".join(lines) or complaint


def _outlive_the_terminal() -> None:
    """The ssh for a jump host stays in our process group, and a later Ctrl-C would take the login with it."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGHUP, signal.SIG_IGN)


def _never_asking() -> dict[str, str]:
    path = state_folder() / "refuse-to-ask"
    if not path.exists():
        draft = path.with_suffix(f".{os.urandom(8).hex()}")
        draft.write_text(_REFUSE_TO_ASK)
        draft.chmod(0o700)
        draft.replace(path)
    return os.environ | {"SSH_ASKPASS": str(path), "SSH_ASKPASS_REQUIRE": "force"}
