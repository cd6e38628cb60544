"""The code of the modules that this process has imported. Python keeps no source, and a file can change."""

import ast
import contextlib
import functools
import importlib.machinery
import importlib.util
import inspect
import marshal
import os
import sys
import time
import types
import warnings
from collections.abc import Iterator
from importlib.machinery import ModuleSpec
from pathlib import Path
from typing import Any

_CLOCK_SKEW_SECONDS = 300  # a file server has its own clock
_START_TICKS = 19  # its place in /proc/self/stat, after the program's name
_PLAIN = (bool, int, float, str, bytes, type(None))

_known: dict[str, tuple[ModuleSpec, bytes]] = {}


def code_of(spec: ModuleSpec) -> bytes | None:
    """What a call runs for this module: its file as an executor first saw it, until it is reloaded.

    If that is no longer what was imported, it is code that says so. Only a call that needs it then fails.
    """
    if spec.name not in _known or _known[spec.name][0] is not spec:
        try:
            code = Path(spec.origin or "").read_bytes()
        except OSError:  # then a call cannot import it either
            return None
        if _was_edited(spec, code):
            message = (
                f"{spec.origin} was edited after this program imported it, so a call cannot run what was "
                f"imported. Use importlib.reload({spec.name}) or start the program again, and submit anew"
            )
            warnings.warn(message, RuntimeWarning, stacklevel=2)
            code = f"raise RuntimeError({message!a})".encode()
        _known[spec.name] = (spec, code)
    return _known[spec.name][1]


def parse(code: bytes | str) -> ast.Module:
    """The syntax tree, which is empty for what is not Python. Its import has given its warnings already."""
    with warnings.catch_warnings(action="ignore"), contextlib.suppress(SyntaxError, ValueError):
        return ast.parse(code)
    return ast.Module([], [])


def _was_edited(spec: ModuleSpec, code: bytes) -> bool:
    """An edit to comments or layout alone does not count."""
    path = spec.origin or ""
    if type(spec.loader) is not importlib.machinery.SourceFileLoader:  # another may rewrite the code
        return False
    status = os.stat(path)
    if status.st_ctime < _process_start() - _CLOCK_SKEW_SECONDS:
        return False
    try:
        with warnings.catch_warnings(action="ignore"):
            compiled = compile(code, path, "exec", dont_inherit=True)
    except (SyntaxError, ValueError):
        return True
    cached = _outdated_bytecode(spec, status)
    if cached and _meaning(cached) != _meaning(compiled):
        return True
    namespace = dict(object.__getattribute__(sys.modules[spec.name], "__dict__"))
    return _functions_differ(namespace, compiled) or _defaults_differ(namespace, parse(code).body)


@functools.cache
def _process_start() -> float:
    try:
        ticks = int(Path("/proc/self/stat").read_bytes().rpartition(b")")[2].split()[_START_TICKS])
    except OSError:
        return 0
    return time.time() - time.clock_gettime(time.CLOCK_BOOTTIME) + ticks / os.sysconf("SC_CLK_TCK")


def _outdated_bytecode(spec: ModuleSpec, source: os.stat_result) -> types.CodeType | None:
    """What `__pycache__` has of an earlier file. An import after the edit would have replaced it."""
    if sys.dont_write_bytecode or not spec.cached or not os.access(os.path.dirname(spec.cached), os.W_OK):
        return None
    with contextlib.suppress(OSError, ValueError, EOFError):
        data = Path(spec.cached).read_bytes()
        stamp = b"".join((int(n) % 2**32).to_bytes(4, "little") for n in (source.st_mtime, source.st_size))
        if data[:8] == importlib.util.MAGIC_NUMBER + bytes(4) and data[8:16] != stamp:
            code: types.CodeType = marshal.loads(data[16:])
            return code
    return None


def _meaning(code: types.CodeType) -> tuple[Any, ...]:
    """All but its lines and its file."""
    constants = [
        _meaning(each) if isinstance(each, types.CodeType) else (type(each), each) for each in code.co_consts
    ]
    return code.co_code, code.co_names, code.co_varnames, constants


def _codes_in(code: types.CodeType) -> Iterator[types.CodeType]:
    for each in code.co_consts:
        if isinstance(each, types.CodeType):
            yield each
            yield from _codes_in(each)


def _functions_differ(namespace: dict[str, Any], compiled: types.CodeType) -> bool:
    """One that the file does not have may be left from before a reload."""
    written: dict[str, list[tuple[Any, ...]]] = {}
    for code in _codes_in(compiled):
        written.setdefault(code.co_qualname, []).append(_meaning(code))
    values = list(namespace.values())
    for value in namespace.values():
        if issubclass(type(value), type) and value.__module__ == namespace["__name__"]:
            values += vars(value).values()
    codes = (function.__code__ for value in values for function in _functions_behind(value))
    return any(
        _meaning(code) not in written[code.co_qualname]
        for code in codes
        if code.co_filename == compiled.co_filename and code.co_qualname in written
    )


def _functions_behind(value: object) -> list[types.FunctionType]:
    """Itself, and what it decorates. The innermost is the last."""
    chain: list[object] = []
    while value is not None and not any(value is each for each in chain):
        chain.append(value)
        if type(value) is property:
            value = value.fget
        elif type(value) in (staticmethod, classmethod):
            value = value.__func__  # type: ignore[attr-defined]
        else:
            value = inspect.getattr_static(value, "__wrapped__", None)
    return [each for each in chain if type(each) is types.FunctionType]


def _defaults_differ(namespace: dict[str, Any], body: list[ast.stmt]) -> bool:
    """Those of parameters and of a dataclass's fields, which are no part of a function's code."""
    pairs: list[tuple[ast.expr | None, object]] = []
    fields = namespace.get("__dataclass_fields__", {})
    last = {getattr(node, "name", None) or id(node): node for node in body}
    for node in last.values():
        match node:
            case ast.ClassDef(name=name) if issubclass(type(namespace.get(name)), type):
                if _defaults_differ(dict(vars(namespace[name])), node.body):
                    return True
            case ast.AnnAssign(target=ast.Name(id=name)) if name in fields:
                pairs.append((node.value, fields[name].default))
            case ast.FunctionDef(name=name, args=args) | ast.AsyncFunctionDef(name=name, args=args):
                for function in _functions_behind(namespace.get(name))[-1:]:
                    if function.__code__.co_name == name and function.__module__ in _homes(namespace):
                        pairs += zip(args.defaults[::-1], (function.__defaults__ or ())[::-1], strict=False)
                        by_keyword = function.__kwdefaults__ or {}
                        for argument, default in zip(args.kwonlyargs, args.kw_defaults, strict=True):
                            pairs.append((default, by_keyword.get(argument.arg)))
    return any(
        isinstance(written, ast.Constant) and type(value) in _PLAIN and written.value != value
        for written, value in pairs
    )


def _homes(namespace: dict[str, Any]) -> tuple[object, object]:
    """The name of the module, whether this is its own namespace or that of one of its classes."""
    return namespace.get("__name__"), namespace.get("__module__")
