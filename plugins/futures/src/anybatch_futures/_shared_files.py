"""Writes what many jobs share, each thing once, under a name that its content decides."""

import hashlib
import pickle
from pathlib import Path

from anybatch_futures._node import sources
from anybatch_futures._node.files import Program
from anybatch_futures._own_modules import Snapshot
from anybatch_futures._work import Work

_HASH_LENGTH = 20


class SharedFiles:
    """For one burst. Paths are relative to `root`."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._names: dict[tuple[bytes, str], str] = {}
        self._programs: dict[tuple[bytes, bytes, int], list[str]] = {}

    def program(self, work: Work) -> list[str]:
        """Store a function. Returns the path of its file, and then those that this names."""
        context = work.context
        key = (work.function, work.definitions, id(context))
        if key not in self._programs:
            program = Program(
                function=work.function,
                definitions=self._write(work.definitions, "definitions"),
                values=self._write(context.values, "values"),
                spares=self._write(context.spares, "spares"),
                sources=self._write_sources(context.sources),
                search_first=context.search_first,
                search_last=context.search_last,
                settings=context.settings,
            )
            path = self._write(pickle.dumps(program), "function")
            parts = [program["definitions"], program["values"], program["spares"], program["sources"]]
            self._programs[key] = [path, *parts]
        return self._programs[key]

    def _name(self, data: bytes, kind: str) -> str:
        if (data, kind) not in self._names:
            digest = hashlib.sha256(data).hexdigest()[:_HASH_LENGTH]
            self._names[data, kind] = f"shared/{digest[0]}/{digest}.{kind}"
        return self._names[data, kind]

    def _write(self, data: bytes, kind: str) -> str:
        name = self._name(data, kind)
        if not (self._root / name).exists():
            _write_whole(self._root / name, data)
        return name

    def _write_sources(self, snapshot: Snapshot) -> str:
        name = self._name(snapshot.pickled, "sources")
        folder = self._root / name
        if not (folder / sources.FILE).exists():  # it goes last, and so shows that the rest is there
            for module in snapshot.top_level:
                _write_whole(folder / f"{module}.py", sources.STUB.encode())
            _write_whole(folder / sources.FILE, snapshot.pickled)
        return name


def _write_whole(path: Path, data: bytes) -> None:
    """A full disk must not leave half a file for a later burst to use."""
    path.parent.mkdir(parents=True, exist_ok=True)
    part = path.with_name(f"{path.name}.part")
    part.write_bytes(data)
    part.replace(path)
