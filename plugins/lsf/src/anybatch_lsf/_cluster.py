"""The cluster as the hooks see it: a shell for its commands, the user's options, and its settings."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from anybatch import Reply, Shell
from anybatch_lsf import _site
from anybatch_lsf._options import Options
from anybatch_lsf._site import Site

# Without this, every command waits for ever for a master that is down.
TRY_ONCE = {"LSB_NTRIES": "1"}
# Times are printed without a zone.
_QUERY_ENVIRONMENT = {**TRY_ONCE, "TZ": "UTC0"}
# Each id is a request to the server, and all of one command's requests must fit its time limit.
_MAX_IDS_PER_COMMAND = 500


class Cluster:
    """Runs queries, and remembers the site's settings once they have been read."""

    def __init__(self, shell: Shell, options: Options) -> None:
        self.shell = shell
        self.options = options
        self._cached_site: Site | None = None

    @property
    def site(self) -> Site:
        """The product and its settings. The first use asks the scheduler."""
        return self._cached_site or self.read_site()

    def read_site(self) -> Site:
        """Ask `lsid` and `bparams`, and read `lsf.conf`."""
        site = _site.parse_lsid(self.query(["lsid"]))
        params = _site.parse_bparams(self.query(["bparams", "-a" if site.ibm_since(9) else "-l"]))
        conf = _site.parse_conf(self.shell.run(_site.READ_CONF, check=False))
        self._cached_site = replace(site, params=params, conf=conf)
        return self._cached_site

    def query(self, argv: Sequence[str], timeout: float | None = None) -> Reply:
        """Run a command that changes nothing, without the user's own formats. Any exit status is returned."""
        return self.shell.run(
            argv, check=False, env=_QUERY_ENVIRONMENT, unset=["LSB_BJOBS_*"], timeout=timeout
        )

    def chunks(self, ids: Iterable[str]) -> Iterator[list[str]]:
        """Split ids into lists that each fit one command."""
        return self.shell.chunks(ids, _MAX_IDS_PER_COMMAND)
