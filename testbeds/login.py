"""A cluster's login nodes, for a laptop to reach: real sshd on loopback, in front of the Slurm of os.environ.

Needs root. The user there is `nobody`, with a home of its own. Each node has its own host name and process
ids, and a mount namespace that hides the checkout, this Python and the temporary folder. No account of the
machine is changed: the nodes see private copies of passwd and shadow.
"""

import contextlib
import os
import pwd
import shlex
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from testbeds.wire import Wire

USER = "nobody"
PASSWORD = "one-time-code"

_START = """
hostname "$NODE"
mount --bind "$ROOT/passwd" /etc/passwd
mount --bind "$ROOT/shadow" /etc/shadow
for folder; do [ ! -d "$folder" ] || mount -t tmpfs none "$folder"; done
for program in /usr/bin/rsync /usr/bin/scp /usr/bin/sftp; do
    [ ! -e $program ] || mount --bind /dev/null $program
done
exec /usr/sbin/sshd -D -f "$ROOT/$NODE.config" -E "$ROOT/$NODE.log"
"""
_BANNER = "Welcome to the cluster! {quota: 93%%} \\033[1mready\\033[0m aB"  # with no line end


class Login:
    """`with Login() as login:` runs the nodes. `login.variables` make `ssh cluster` reach the first.

    `ssh jumped` reaches it through the last. With `second_factor`, a login takes the key and `PASSWORD`.
    """

    def __init__(self, *, shell="/bin/bash", nodes=1, second_factor=False, round_trip=0.0):
        os.makedirs(parent := os.environ.get("TESTBED_ROOT") or "/var/tmp", exist_ok=True)
        self.root = Path(tempfile.mkdtemp(prefix="login-", dir=parent))
        self.home = self.root / "home"
        self._laptop = self.root / "laptop"
        self._shell, self._second_factor, self._round_trip = shell, second_factor, round_trip
        self._names = [f"login{number + 1}" for number in range(nodes)]
        self._stack = contextlib.ExitStack()
        self.variables = {
            "PATH": f"{self._laptop}/bin:{os.environ['PATH']}",
            "XDG_RUNTIME_DIR": self._stack.enter_context(tempfile.TemporaryDirectory(dir="/tmp")),
        }

    def __enter__(self):
        with self._stack as stack:
            stack.callback(shutil.rmtree, self.root, ignore_errors=True)
            self._make_account()
            self.ports = [self._start_node(name) for name in self._names]
            self.wire = stack.enter_context(Wire(self.ports[0], self._round_trip))
            self._configure_laptop()
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    def _make_account(self):
        self.root.chmod(0o755)
        (self._laptop / "bin").mkdir(parents=True)
        self._laptop.chmod(0o700)
        for key in (self.root / "host", self._laptop / "key"):
            subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)
        self.allow_key()
        user = pwd.getpwnam(USER)
        others = [line for line in Path("/etc/passwd").read_text().splitlines() if not line.startswith(USER)]
        own = f"{USER}:x:{user.pw_uid}:{user.pw_gid}::{self.home}:{self._shell}"
        (self.root / "passwd").write_text("\n".join([*others, own, ""]))
        hashed = subprocess.check_output(["openssl", "passwd", "-6", PASSWORD], text=True).strip()
        (self.root / "shadow").write_text(f"{USER}:{hashed}:19000:0:99999:7:::\n")

        slurm = Path(shutil.which("sbatch") or "/usr/bin/sbatch").parent
        values = {"PATH": f"{self.home}/bin:{slurm}:/usr/bin:/bin", "SLURM_CONF": os.environ["SLURM_CONF"]}
        values["SITE_LOGIN"] = "yes"
        noise = f"printf '{_BANNER}'\n"
        self.write(".profile", "".join(f"export {name}={value}\n" for name, value in values.items()) + noise)
        self.write(".login", "".join(f"setenv {name} {value}\n" for name, value in values.items()) + noise)
        self.write(".bashrc", noise)
        self.write(".cshrc", noise)
        self.write(".config/anybatch/config.toml", '[scheduler]\npoll_interval = "1s"\n')

    def write(self, name, text, mode=0o644):
        """A file of the user's in the cluster's home."""
        path, user = self.home / name, pwd.getpwnam(USER)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        path.chmod(mode)
        for each in (path, *path.parents):
            if each.is_relative_to(self.home):
                os.chown(each, user.pw_uid, user.pw_gid)
        return path

    def allow_key(self, allowed=True):
        (self.root / "authorized").write_text((self._laptop / "key.pub").read_text() if allowed else "")

    def _start_node(self, name):
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        methods = "publickey,password" if self._second_factor else "publickey"
        (self.root / f"{name}.config").write_text(
            f"ListenAddress 127.0.0.1:{port}\nHostKey {self.root}/host\nPidFile none\nStrictModes no\n"
            f"AuthorizedKeysFile {self.root}/authorized\nAuthenticationMethods {methods}\nAllowUsers {USER}\n"
            "PermitOpen 127.0.0.1:*\nPrintMotd no\nPrintLastLog no\nMaxStartups 100\n"
        )
        (log := self.root / f"{name}.log").touch()
        Path("/run/sshd").mkdir(exist_ok=True)  # which sshd needs for privilege separation
        hidden = [Path(__file__).parents[1], sys.prefix, Path.home(), tempfile.gettempdir()]
        namespaces = ["setpriv", "--pdeathsig", "KILL"]  # even a test run that is killed leaves nothing
        namespaces += ["unshare", "--mount", "--uts", "--pid", "--kill-child", "--mount-proc"]
        server = subprocess.Popen(
            [*namespaces, "sh", "-ec", _START, "-", *(path for path in hidden if str(path) != "/usr")],
            env={"PATH": "/usr/sbin:/usr/bin", "ROOT": str(self.root), "NODE": name},
            cwd="/",
        )
        self._stack.callback(server.wait)
        self._stack.callback(server.kill)  # and with it, all that runs on the node
        deadline = time.monotonic() + 60
        while "Server listening" not in log.read_text():
            assert server.poll() is None and time.monotonic() < deadline, log.read_text()
            time.sleep(0.02)
        return port

    def _configure_laptop(self):
        laptop = self._laptop
        (laptop / "known").write_text(f"cluster {(self.root / 'host.pub').read_text()}")
        (laptop / "config").write_text(
            f"Host jump\n Port {self.ports[-1]}\nHost jumped\n ProxyJump jump\n"
            "Host stranger\n HostKeyAlias stranger\n"
            f"Host *\n HostName 127.0.0.1\n Port {self.wire.port}\n User {USER}\n HostKeyAlias cluster\n"
            f" IdentityFile {laptop}/key\n IdentitiesOnly yes\n IdentityAgent none\n"
            f" UserKnownHostsFile {laptop}/known\n GlobalKnownHostsFile /dev/null\n"
        )
        real = shlex.quote(shutil.which("ssh"))
        (laptop / "bin" / "ssh").write_text(f'#!/bin/sh\nexec {real} -F {laptop}/config "$@"\n')
        (laptop / "bin" / "ssh").chmod(0o755)

    def logins(self):
        """How many have succeeded."""
        return sum((self.root / f"{name}.log").read_text().count("Accepted ") for name in self._names)

    def start(self, line):
        """A line of bash on the first node, over a connection of its own. Its output follows the banners."""
        script = shlex.quote(f". ~/.profile; echo; echo START; {line}")
        argv = [self._laptop / "bin" / "ssh", "-n", "-p", str(self.ports[0]), "cluster", f"bash -c {script}"]
        return subprocess.Popen(argv, text=True, stdout=subprocess.PIPE)

    def run(self, line):
        """That line's output."""
        output = (process := self.start(line)).communicate()[0]
        assert process.returncode == 0, output
        return output.partition("\nSTART\n")[2]
