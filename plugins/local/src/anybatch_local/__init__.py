"""The `local` backend of anybatch. It is used through its entry point and has no public names.

`_backend` has the hooks, which run in the client and send requests to the process in `_supervisor`.
`_protocol` is all that the two share. The supervisor imports this file too, so it imports nothing.
"""

__all__: list[str] = []
