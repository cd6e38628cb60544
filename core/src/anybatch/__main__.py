"""`python -m anybatch`, which is also how the keeper is started."""

import sys
from collections.abc import Mapping
from typing import Any

from anybatch._client.context import Context
from anybatch._engine import keeper
from anybatch._engine.loop import Loop


def _keepers_loop(backend: str, overrides: Mapping[str, Any]) -> Loop:
    context = Context(backend, None, overrides)
    context.cluster()  # a backend that cannot be loaded fails the start, while somebody still listens
    return context.loop


if sys.argv[1:] == keeper.ARGUMENTS:
    from anybatch._engine import keeper_process

    keeper_process.serve(_keepers_loop)
else:
    from anybatch.cli import main

    main()
