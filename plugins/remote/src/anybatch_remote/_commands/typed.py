"""A command line as options and arguments, so that paths in it can be changed for the cluster."""

import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import click


def _words(value: Any) -> list[str]:
    if isinstance(value, str):
        return [value]
    return [word for each in value for word in _words(each)] if isinstance(value, list | tuple) else []


class Typed:
    """Each parameter's value as it was typed, by the name that its first long flag gives it."""

    def __init__(self, context: click.Context, args: Sequence[str]) -> None:
        self.name = context.info_name or ""
        self._parameters = {_key(parameter): parameter for parameter in context.command.params}
        parsed, _, _ = context.command.make_parser(context).parse_args(list(args))
        self._values = {
            key: parsed[each.name] for key, each in self._parameters.items() if each.name in parsed
        }
        self._values.pop("remote", None)
        if variables := self["env"]:  # a bare name means its value on the laptop
            self["env"] = [f"{each}={os.environ[each]}" if each in os.environ else each for each in variables]

    def takes(self, key: str) -> bool:
        return key in self._parameters

    def is_set(self, key: str) -> bool:
        return self._values.get(key) is True or bool(self[key])

    def __getitem__(self, key: str) -> list[str]:
        return _words(self._values.get(key))

    def __setitem__(self, key: str, words: Sequence[str]) -> None:
        self._values[key] = list(words)

    def set_defaults(self, defaults: Mapping[str, Any]) -> None:
        for key, value in defaults.items():
            if self.takes(key) and not self[key]:
                self[key] = _words(value)

    def files(self, *, written: bool) -> Iterator[str]:
        """The keys of the parameters that name a file which the command itself reads, or writes."""
        for key, parameter in self._parameters.items():
            kind = parameter.type
            if (
                isinstance(kind, click.Path)
                and kind.writable == written
                and parameter.nargs == 1
                and self[key]
            ):
                yield key

    def args(self) -> list[str]:
        options, arguments = [], []
        for key, value in self._values.items():
            parameter = self._parameters[key]
            flag = max(parameter.opts, key=lambda flag: flag == f"--{key}")
            if not isinstance(parameter, click.Option):
                continue
            if parameter.count:
                options += [flag] * value
            elif parameter.is_flag:
                options.append(flag if value or not parameter.secondary_opts else parameter.secondary_opts[0])
            else:
                words = self[key]
                for start in range(0, len(words), parameter.nargs):
                    options += [flag, *words[start : start + parameter.nargs]]
        for key, parameter in self._parameters.items():
            if isinstance(parameter, click.Argument):
                arguments += self[key]
        return [self.name, *options, "--", *arguments]


def _key(parameter: click.Parameter) -> str:
    long_flags = [flag[2:] for flag in parameter.opts if flag.startswith("--")]
    return long_flags[0] if long_flags else parameter.name or ""
