"""Use anybatch from a laptop, over ssh. It has no names of its own: see `Client(remote=...)` and `--remote`.

`_far` runs on the cluster and imports only `_wire`, the standard library and anybatch. The rest runs on the
laptop. The journal, the spool and the keeper stay on the cluster.

The core knows no ssh. It chooses a `Remote`, and loads the entry point of the group `anybatch.remote`.
`Client(...)` then returns the subclass in `_api`, and `client_options` hands the whole command to
`_commands`. On the cluster, `_far` uses the public API, `anybatch.cli.main` and `anybatch --exec`.
"""

__all__: list[str] = []
