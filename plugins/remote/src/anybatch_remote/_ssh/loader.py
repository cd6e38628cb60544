"""Runs on the login node as `python -c`. It makes sure that the laptop's code is there, and starts that.

A call of `main` follows this text. What is brought goes into the user's cache, in a folder for each state of
the laptop's code. Where the site has anybatch, only the far side is taken from it. Otherwise the folder is a
virtual environment, so that the keeper and workers find anybatch with no variable that jobs would inherit.
"""

import contextlib
import hashlib
import importlib.util
import os
import sys
import time

_UNUSED_SECONDS = 90 * 86_400
_START = "import sys; sys.path.insert(0, sys.argv[1]); from anybatch_remote._far import server; server.main()"


def main(mark: str, code: str, series: str) -> None:
    """`code` stands for the state of the laptop's, and `series` is its version, such as `0.2`."""
    if sys.path[0] == "":
        del sys.path[0]  # the user's home
    has_own = importlib.util.find_spec("anybatch") is not None
    if has_own:
        from importlib import metadata

        if not f"{(version := metadata.version('anybatch'))}.".startswith(f"{series}."):
            _say(f"{mark} mismatch anybatch {version} at {sys.prefix}")
            return
    cache = os.path.join(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "anybatch")
    name = hashlib.sha256(f"{code} {has_own} {sys.executable} {sys.version}".encode()).hexdigest()[:16]
    home = os.path.join(cache, "code", name)
    if not os.path.exists(home):
        _say(f"{mark} bring")
        try:
            _install(_read(int.from_bytes(_read(8))), home, has_own=has_own)
        except OSError as error:
            _say(f"{mark} unwritable {cache}: {error.strerror}")
            return
    os.utime(home)
    python = sys.executable if has_own else os.path.join(home, "bin", "python")
    library = os.path.join(home, "brought")
    os.execv(python, [python, "-P", "-c", _START, library, mark, cache, sys.executable])


def _say(line: str) -> None:
    os.write(1, os.fsencode(f"\n{line}\n"))


def _read(size: int) -> bytes:
    """Unbuffered, since what follows is for the next program."""
    data = bytearray()
    while len(data) < size:
        if not (more := os.read(0, size - len(data))):
            sys.exit()
        data += more
    return bytes(data)


def _install(bundle: bytes, home: str, *, has_own: bool) -> None:
    import io
    import shutil
    import tempfile
    import venv
    import zipfile

    parent = os.path.dirname(home)
    os.makedirs(parent, mode=0o700, exist_ok=True)
    for entry in os.scandir(parent):
        with contextlib.suppress(OSError):
            if entry.stat().st_mtime < time.time() - _UNUSED_SECONDS:
                shutil.rmtree(entry.path)
    with tempfile.TemporaryDirectory(dir=parent) as scratch, zipfile.ZipFile(io.BytesIO(bundle)) as archive:
        draft = os.path.join(scratch, "code")
        wanted = [name for name in archive.namelist() if not has_own or name.startswith("anybatch_remote/")]
        archive.extractall(os.path.join(draft, "brought"), wanted)
        if not has_own:
            venv.create(draft, symlinks=True)
            packages = "lib/python{}.{}/site-packages".format(*sys.version_info)
            with open(os.path.join(draft, packages, "brought.pth"), "w") as file:
                # First, or an old click in a module's PYTHONPATH would hide ours.
                file.write(f"import sys; sys.path.insert(0, {os.path.join(home, 'brought')!a})\n")
        try:
            os.rename(draft, home)
        except OSError:
            if not os.path.exists(home):  # or else another connection was quicker
                raise
