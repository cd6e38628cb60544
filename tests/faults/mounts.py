"""FUSE mounts, and an sshd on loopback for them. Call these only in a mount namespace of your own."""

import contextlib
import functools
import os
import shlex
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

SSHD = shutil.which("sshd", path=f"{os.environ['PATH']}:/usr/sbin")
SLOW_LINK = Path(__file__).with_name("slow_link.py")


@functools.cache
def usable():
    """Whether the programs are installed, and this machine lets us mount."""
    if not (SSHD and all(map(shutil.which, ["bindfs", "sshfs", "unshare"]))):
        return False
    with tempfile.TemporaryDirectory() as source, tempfile.TemporaryDirectory() as target:
        probe = ["unshare", "--mount", "sh", "-c", 'bindfs "$0" "$1" && umount "$1"', source, target]
        return not subprocess.run(probe, capture_output=True).returncode


def bind(source, target):
    subprocess.run(["mount", "--bind", source, target], check=True)


@contextlib.contextmanager
def _serving(argv, is_ready):
    with subprocess.Popen(argv, stdin=subprocess.DEVNULL) as process:
        try:
            deadline = time.monotonic() + 60
            while not is_ready():
                assert process.poll() is None and time.monotonic() < deadline, f"{argv[0]} did not start"
                time.sleep(0.05)
            yield
        finally:
            process.kill()


def bindfs(source, target):
    return _serving(["bindfs", "-f", source, target], target.is_mount)


@contextlib.contextmanager
def sshd(folder):
    """Yields the command that logs in to it, over a slow link."""
    for key in ("host", "user"):
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / key], check=True)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    (folder / "known").write_text(f"[127.0.0.1]:{port} {(folder / 'host.pub').read_text()}")
    (folder / "sshd_config").write_text(
        f"ListenAddress 127.0.0.1:{port}\nHostKey {folder}/host\nAuthorizedKeysFile {folder}/user.pub\n"
        "AuthenticationMethods publickey\nStrictModes no\nPidFile none\nPermitUserRC no\n"
        "DisableForwarding yes\nSubsystem sftp internal-sftp\nForceCommand internal-sftp\n"
    )
    (folder / "ssh_config").write_text(
        f"Port {port}\nBatchMode yes\nIdentitiesOnly yes\nIdentityAgent none\nIdentityFile {folder}/user\n"
        f"UserKnownHostsFile {folder}/known\n"
        f"ProxyCommand {shlex.join([sys.executable, '-IS', str(SLOW_LINK), str(port)])}\n"
    )
    Path("/run/sshd").mkdir(exist_ok=True)  # which sshd needs for privilege separation
    (log := folder / "sshd.log").touch()
    argv = [SSHD, "-D", "-f", folder / "sshd_config", "-E", log]
    with _serving(argv, lambda: "Server listening" in log.read_text()):
        yield f"ssh -F {folder}/ssh_config"


def sshfs(login, source, target, seconds):
    """Listings, attributes and the absence of a file are all cached for so long."""
    timeouts = ["dcache_timeout", "attr_timeout", "entry_timeout", "negative_timeout"]
    options = [f"ssh_command={login}", "dir_cache=yes", *(f"{name}={seconds}" for name in timeouts)]
    return _serving(["sshfs", "-f", "-o", ",".join(options), f"127.0.0.1:{source}", target], target.is_mount)
