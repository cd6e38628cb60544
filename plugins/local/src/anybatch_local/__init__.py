"""The `local` backend of anybatch. It is used through its entry point and has no public names.

`backend`, `machine` and `channel` run in the client. The other modules make up the supervisor, which has to
start fast: they import neither `anybatch` nor, on Linux, anything else outside the standard library.
"""

__all__: list[str] = []
