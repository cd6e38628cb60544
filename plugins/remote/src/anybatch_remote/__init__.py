"""Use anybatch from a laptop, over ssh. It has no names of its own: see `Client(remote=...)` and `--remote`.

`_far` runs on the cluster and imports only `_wire`, the standard library and anybatch. The rest runs on the
laptop. docs/remote-design.md describes how they work together.
"""

__all__: list[str] = []
