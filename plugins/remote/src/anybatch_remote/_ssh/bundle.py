"""The code that the laptop brings: the core, the plugins that are installed beside it, and what they need."""

import functools
import hashlib
import importlib.util
import io
import os
import zipfile
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path

_GROUPS = ("anybatch.backends", "anybatch.commands", "anybatch.policies")
_LOGIN_NODE = {"sys_platform": "linux", "platform_system": "Linux", "python_version": "3.11"}
_LEFT_OUT = (".pyc", ".pyi", ".so", ".dylib", ".pyd", ".pth")


@functools.cache
def _own() -> dict[str, tuple[metadata.Distribution, set[str]]]:
    """The core and each plugin by name, with its top-level modules."""
    found = {"anybatch": (metadata.distribution("anybatch"), {"anybatch"})}
    points = metadata.entry_points()
    for point in (point for group in _GROUPS for point in points.select(group=group)):
        if point.dist:
            found.setdefault(point.dist.name, (point.dist, set()))[1].add(point.module.partition(".")[0])
    return found


def _module_files(module: str) -> Iterator[tuple[str, str]]:
    """Each file's name in the bundle, and its path. Python is asked, since an install may be editable."""
    spec = importlib.util.find_spec(module)
    if spec and spec.origin and not spec.submodule_search_locations:
        yield os.path.basename(spec.origin), spec.origin
    for top in (spec and spec.submodule_search_locations) or ():
        for folder, folders, names in os.walk(top):
            folders[:] = sorted(name for name in folders if name != "__pycache__")
            for name in sorted(names):
                yield f"{module}{folder[len(top) :]}/{name}", f"{folder}/{name}"


def _own_files() -> Iterator[tuple[str, str]]:
    for module in sorted({module for _, modules in _own().values() for module in modules}):
        yield from _module_files(module)


def series() -> str:
    """Such as `0.2`. Releases of one series can work together."""
    return ".".join(_own()["anybatch"][0].version.split(".")[:2])


@functools.cache
def fingerprint() -> str:
    """Changes with the code, and costs far less than the bundle."""
    digest = hashlib.sha256()
    for _, path in _own_files():
        status = os.stat(path)
        digest.update(os.fsencode(f"{path} {status.st_size} {status.st_mtime_ns}\n"))
    return digest.hexdigest()


def _dependencies() -> list[metadata.Distribution]:
    """Those that are installed here. A plugin's extras count, such as the one for workbooks."""
    from packaging.requirements import Requirement
    from packaging.utils import canonicalize_name

    seen = {canonicalize_name(name) for name in _own()}
    found = []
    waiting = [(dist, name != "anybatch") for name, (dist, _) in _own().items()]
    while waiting:
        dist, with_extras = waiting.pop()
        extras = ["", *(dist.metadata.get_all("Provides-Extra", []) if with_extras else ())]
        for wanted in map(Requirement, dist.requires or ()):
            marker, name = wanted.marker, canonicalize_name(wanted.name)
            applies = not marker or any(marker.evaluate(_LOGIN_NODE | {"extra": each}) for each in extras)
            if applies and name not in seen:
                seen.add(name)
                for installed in list(metadata.distributions(name=name))[:1]:
                    found.append(installed)
                    waiting.append((installed, False))
    return found


def build() -> bytes:
    """A zip file, to be unpacked into a folder on `sys.path`."""
    files = dict(_own_files())
    dependencies = _dependencies()
    for dist in dependencies:
        for file in dist.files or ():
            if file.parts[0] != ".." and not file.parts[0].endswith(".dist-info"):
                files[str(file)] = str(file.locate())
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, path in files.items():
            if not name.endswith(_LEFT_OUT):
                archive.writestr(name, Path(path).read_bytes())
        for dist in (*(dist for dist, _ in _own().values()), *dependencies):
            folder = f"{dist.name.replace('-', '_')}-{dist.version}.dist-info"
            for name in ("METADATA", "entry_points.txt"):
                if text := dist.read_text(name):
                    archive.writestr(f"{folder}/{name}", text)
    return data.getvalue()
