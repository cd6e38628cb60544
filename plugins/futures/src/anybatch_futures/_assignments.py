"""Reads from a module's source what its import gives each global, and what its code may change later."""

import ast
import contextlib
import functools
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from anybatch_futures._imported import parse

Chain = tuple[str, ...]
"""A dotted name, such as `conf.LR`."""

ANY = "*"  # in a chain, an attribute whose name is computed
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)


@dataclass
class Assignments:
    """Those of one module.

    Attributes:
        literals: The globals, and the attributes of its classes, that every import gives the same value.
        reads: For each global that the import binds, the names that this mentions.
        has_star: Whether it has an `import *`, which binds more.
        by_import: What its top level assigns to or changes in place, other than by a plain name.
        by_functions: The same of its functions, and the globals that they declare.
        aliases: What each name of an `import` stands for, also in a function.
    """

    literals: dict[Chain, Any] = field(default_factory=dict)
    reads: dict[str, set[str]] = field(default_factory=dict)
    has_star: bool = False
    by_import: set[Chain] = field(default_factory=set)
    by_functions: set[Chain] = field(default_factory=set)
    aliases: dict[str, str] = field(default_factory=dict)


@functools.cache
def read(code: bytes | str) -> Assignments:
    tree, found = parse(code), Assignments()
    times_bound = Counter[str]()
    for statement in tree.body:
        nodes = list(_outside_functions(statement))
        mentioned = {name for node in nodes if (name := _mentioned(node))}
        for node in nodes:
            found.by_import.update(_changed(node))
            if isinstance(node, _FUNCTIONS):
                found.by_functions.update(_changed_by_function(node))
        for name in _bound(statement):
            times_bound[name] += 1
            is_definition = isinstance(statement, (*_FUNCTIONS, ast.ClassDef))
            found.reads.setdefault(name, set()).update(() if is_definition else mentioned)
        found.literals.update(_literals(statement))
    found.has_star = ANY in times_bound
    changed = {chain[0] for chain in found.by_import}
    found.literals = {
        chain: value
        for chain, value in found.literals.items()
        if times_bound[chain[0]] == 1 and chain[0] not in changed and not found.has_star
    }
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            found.aliases |= {
                name: each.name if each.asname else name for each in node.names for name in _bound(each)
            }
        elif isinstance(node, ast.ImportFrom) and not node.level:
            found.aliases |= {each.asname or each.name: f"{node.module}.{each.name}" for each in node.names}
    return found


def _outside_functions(node: ast.AST) -> Iterator[ast.AST]:
    yield node
    if not isinstance(node, _FUNCTIONS):
        for child in ast.iter_child_nodes(node):
            yield from _outside_functions(child)


def _mentioned(node: ast.AST) -> str | None:
    match node:
        case ast.Name(id=name, ctx=ast.Load()) | ast.Attribute(attr=name) | ast.alias(name=name):
            return name
    return None


def _bound(node: ast.AST) -> Iterator[str]:
    """The names that it binds in the scope where it stands."""
    match node:
        case ast.FunctionDef(name=name) | ast.AsyncFunctionDef(name=name) | ast.ClassDef(name=name):
            yield name
        case ast.Name(id=name, ctx=ast.Store()) | ast.arg(arg=name):
            yield name
        case ast.alias():
            yield node.asname or node.name.partition(".")[0]
        case _ if not isinstance(node, (ast.Lambda, *_COMPREHENSIONS)):
            for child in ast.iter_child_nodes(node):
                yield from _bound(child)


def _literals(statement: ast.stmt) -> Iterator[tuple[Chain, Any]]:
    match statement:
        case (
            ast.Assign(targets=[ast.Name(id=name)], value=value)
            | ast.AnnAssign(target=ast.Name(id=name), value=ast.expr() as value)
        ):
            with contextlib.suppress(ValueError, TypeError):
                yield (name,), ast.literal_eval(value)
        case ast.ClassDef(name=name, body=body):
            times_bound = Counter(each for inner in body for each in _bound(inner))
            for inner in body:
                for chain, literal in _literals(inner):
                    if len(chain) == 1 and times_bound[chain[0]] == 1:
                        yield (name, *chain), literal


def _changed_by_function(function: ast.AST) -> set[Chain]:
    nodes = list(ast.walk(function))
    declared = {name for node in nodes if isinstance(node, ast.Global) for name in node.names}
    local = {
        name
        for node in nodes
        if isinstance(node, ast.Name | ast.arg)
        for name in _bound(node)
        if name not in declared
    }
    changed = {chain for node in nodes for chain in _changed(node) if chain[0] not in local}
    return changed | {(name,) for name in declared}


def _changed(node: ast.AST) -> list[Chain]:
    """A method whose result is thrown away is called for its effect."""
    match node:
        case ast.Attribute(ctx=ast.Store()) | ast.Subscript(ctx=ast.Store() | ast.Del()):
            chain = _chain(node)
        case ast.Call(func=ast.Name(id="setattr"), args=[owner, name, _]):
            chain = _chain(owner)
            chain = chain and (*chain, str(name.value) if isinstance(name, ast.Constant) else ANY)
        case ast.Expr(value=ast.Call(func=ast.Attribute(value=owner))):
            chain = _chain(owner)
        case _:
            return []
    return [chain] if chain else []


def _chain(node: ast.expr) -> Chain:
    match node:
        case ast.Name(id=name):
            return (name,)
        case ast.Call(func=ast.Name(id="globals")):
            return (ANY,)
        case ast.Attribute(value=owner, attr="__dict__") | ast.Call(func=ast.Name(id="vars"), args=[owner]):
            return (chain := _chain(owner)) and (*chain, ANY)
        case ast.Attribute(value=owner, attr=name):
            return (chain := _chain(owner)) and (*chain, name)
        case ast.Subscript(value=owner):
            return _chain(owner)
    return ()
