"""Checks the keys of `[backends.NAME]` against the parameters of the backend's constructor."""

import inspect
import json
import types
import typing
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from anybatch._config import Config
from anybatch._model.secrets import is_secret_name
from anybatch.errors import ConfigError, suggest

_STATE_DIR = "state_dir"  # a parameter that the core fills in, so it is no option


@dataclass(frozen=True)
class _Type:
    """The values that an annotation allows, and how to name them to someone who writes TOML."""

    accepts: Callable[[Any], bool]
    description: str
    plural: str | None = None


def _is_integer(value: object) -> bool:
    return isinstance(value, int) and not isinstance(value, bool)


_SCALARS = {
    bool: _Type(lambda value: isinstance(value, bool), "true or false", "booleans"),
    int: _Type(_is_integer, "a whole number", "whole numbers"),
    float: _Type(lambda value: _is_integer(value) or isinstance(value, float), "a number", "numbers"),
    str: _Type(lambda value: isinstance(value, str), "a string", "strings"),
}


def constructor_keywords(
    name: str, factory: Callable[..., object], signature: inspect.Signature, config: Config
) -> dict[str, Any]:
    """Return the keywords to construct a backend with: its options, and `state_dir` if it takes that.

    Raises:
        ConfigError: An option is unknown, has the wrong type, or is required and not set.
    """
    parameters = list(signature.parameters.values())
    takes_any_keyword = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters)
    by_name = {parameter.name: parameter for parameter in parameters[1:]}  # the first takes the shell
    known = by_name.keys() - {_STATE_DIR}
    keywords = dict(config.backends.get(name, {}))

    for key, value in keywords.items():
        source = config.sources["backends", name, key]
        if key in known:
            wanted = _type_of(_evaluate(by_name[key].annotation, factory))
            if wanted and not wanted.accepts(value):
                found = "" if may_hold_secret(key, value) else f", not {value!r:.80}"
                raise ConfigError(f"{source}: [backends.{name}] {key} must be {wanted.description}{found}")
        elif not takes_any_keyword:
            hint = suggest(key, known) or "; this backend has no options"
            raise ConfigError(f"{source}: unknown key 'backends.{name}.{key}'{hint}")

    if _STATE_DIR in by_name:
        keywords[_STATE_DIR] = config.state_dir
    for key, parameter in by_name.items():
        if _is_required(parameter) and key not in keywords:
            raise ConfigError(f"the {name} backend needs {key}: set it under [backends.{name}]")
    return keywords


def may_hold_secret(key: str, value: object) -> bool:
    """Return True if a setting, or a key anywhere inside it, is named like a secret."""

    if is_secret_name(key):
        return True
    if isinstance(value, Mapping):
        return any(may_hold_secret(str(inner_key), item) for inner_key, item in value.items())
    if isinstance(value, list | tuple):
        return any(may_hold_secret(key, item) for item in value)
    return False


def _is_required(parameter: inspect.Parameter) -> bool:
    named = parameter.kind in (parameter.KEYWORD_ONLY, parameter.POSITIONAL_OR_KEYWORD)
    return named and parameter.default is parameter.empty


def _evaluate(annotation: object, factory: Any) -> object:
    """Resolve the strings in one annotation. If that fails, return `Any`.

    Each is resolved alone, so that a name imported only for type checkers costs only its own check.
    """
    function = factory.__init__ if inspect.isclass(factory) else factory
    namespace = getattr(inspect.unwrap(function), "__globals__", {})
    holder = types.SimpleNamespace(__annotations__={"option": annotation})
    try:
        return typing.get_type_hints(holder, namespace)["option"]
    except Exception:  # an annotation is an expression, and can raise anything
        return Any


def _type_of(annotation: Any) -> _Type | None:
    """Return what an annotation allows, or `None` if we do not know it and so check nothing."""
    origin = typing.get_origin(annotation) or annotation
    arguments = typing.get_args(annotation)
    if origin is Literal:
        return _one_of(arguments)
    if origin in (typing.Union, types.UnionType):
        return _union(arguments)
    if origin in (list, Sequence) or (origin is tuple and arguments[1:] == (...,)):
        return _list_of(_type_of(arguments[0]) if arguments else None)
    if origin in (dict, Mapping):
        return _table_of(_type_of(arguments[-1]) if arguments else None)
    return _SCALARS.get(origin) if inspect.isclass(origin) else None


def _one_of(choices: Sequence[object]) -> _Type | None:
    choices = [choice for choice in choices if choice is not None]
    if not all(type(choice) in _SCALARS for choice in choices):
        return None

    def accepts(value: object) -> bool:
        # To Python, True equals 1.
        return any(
            value == choice and isinstance(value, bool) == isinstance(choice, bool) for choice in choices
        )

    return _Type(accepts, " or ".join(json.dumps(choice) for choice in choices))


def _union(members: Sequence[object]) -> _Type | None:
    alternatives = []
    for member in members:
        if member is types.NoneType:
            continue  # TOML has no null, and the configuration drops a key that is set to `None`
        alternative = _type_of(member)
        if alternative is None:
            return None
        alternatives.append(alternative)
    return _Type(
        lambda value: any(alternative.accepts(value) for alternative in alternatives),
        " or ".join(alternative.description for alternative in alternatives),
    )


def _list_of(item: _Type | None) -> _Type:
    def accepts(value: object) -> bool:
        return isinstance(value, list | tuple) and (item is None or all(map(item.accepts, value)))

    return _Type(accepts, _describe_container("a list", item))


def _table_of(item: _Type | None) -> _Type:
    def accepts(value: object) -> bool:
        return isinstance(value, Mapping) and (item is None or all(map(item.accepts, value.values())))

    return _Type(accepts, _describe_container("a table", item))


def _describe_container(container: str, item: _Type | None) -> str:
    if item is None:
        return container
    if item.plural:
        return f"{container} of {item.plural}"
    return f"{container} in which each value is {item.description}"
