"""The values that were typed for the flags of a job's fields."""

from collections.abc import Collection
from typing import Any

import click

from anybatch._model import fields

FLAGS = {name: field.flag for name, field in fields.FIELDS.items() if field.flag}
TYPED = "anybatch.fields"  # the key in click's `Context.meta` for what was typed, by field


def typed_fields(backends: Collection[str]) -> dict[str, Any]:
    """The fields that were typed, checked. `--native` is meant for these backends."""
    typed = click.get_current_context().meta.get(TYPED, {})
    given = {}
    for name, flag in FLAGS.items():
        value = typed.get(name)
        if value not in (None, ()):
            given[name] = flag.parse(value) if flag.parse else value
    if "native" in given:
        given["native"] = dict.fromkeys(backends, given["native"])
    return fields.normalise(given)
