"""What a client, its jobs and its watches share."""

import contextlib
import functools
import time
from collections.abc import Collection, Mapping
from typing import Any

from anybatch import _config
from anybatch._client.in_use import InUse
from anybatch._config import Config
from anybatch._engine.accounting import Accountant
from anybatch._engine.cluster import Cluster, Clusters
from anybatch._engine.loop import Loop
from anybatch._journal import Journal
from anybatch._journal.errors import JournalError
from anybatch._journal.rows import GroupRow
from anybatch._plugins import detection
from anybatch._spool import group_folder
from anybatch._spool.group_folder import Variables
from anybatch.errors import ConfigError

# Questions about jobs take a step of the loop at most this often, or more rarely if a step is slow.
_SHORTEST_STEP_GAP = 0.05
_LONGEST_STEP_GAP = 1.0


class Context:
    """A configuration, with the journal that it names and the engine that works on that.

    Attributes:
        overrides: The settings that were given as arguments, which a keeper has to be given too.
        next_housekeeping: When a submit is to look for old jobs again, on the monotonic clock.
    """

    def __init__(self, backend: str | None, profile: str | None, overrides: Mapping[str, Any]) -> None:
        self.config = _config.load(backend, profile, overrides)
        self.overrides = {**overrides, "state_dir": self.config.state_dir}
        self.journal = Journal(self.config.state_dir)
        self.clusters = Clusters(self.journal, _Profiles(self.config, self.overrides).config)
        self.loop = Loop(self.journal, self.clusters)
        self.accountant = Accountant(self.journal, self.clusters)
        self.in_use = InUse(self.config.state_dir)
        self.next_housekeeping = 0.0
        self._next_step = 0.0
        self._last_variables: tuple[int, Variables | None] | None = None

    @functools.cached_property
    def backend(self) -> str:
        """The configured backend, or else the detected one."""
        return self.config.backend or detection.detect(self.config)

    def cluster(self) -> Cluster:
        """Where new jobs go."""
        return self.clusters.get(self.backend, self.config.profile)

    def step_if_due(self) -> None:
        """Take a step, unless one was taken a moment ago: programs ask about thousands of jobs in a row."""
        began = time.monotonic()
        if began >= self._next_step:
            self.loop.step()
            took = time.monotonic() - began
            self._next_step = time.monotonic() + max(_SHORTEST_STEP_GAP, min(_LONGEST_STEP_GAP, took))

    def told(self, pks: Collection[int]) -> None:
        """The user or the program is learning how these jobs ended."""
        self.in_use.told(pks)
        self.mark_shown(self.journal.jobs.unshown_among(pks))

    def mark_shown(self, unshown: Collection[int]) -> None:
        """A full disk must not keep anybody from learning an end, so then it is only shown once more."""
        if unshown:
            with contextlib.suppress(JournalError), self.journal.changing() as change:
                change.mark_shown(unshown)

    def variables_of(self, group: GroupRow) -> Variables | None:
        """A group's environment. The last one is remembered, since programs go through a group's jobs."""
        last = self._last_variables
        if last is None or last[0] != group.pk:
            last = self._last_variables = group.pk, group_folder.read_variables(group.spool, group.id)
        return last[1]


class _Profiles:
    """Each job is handled under the profile that it was submitted with."""

    def __init__(self, own: Config, overrides: Mapping[str, Any]) -> None:
        self._own = own
        self._overrides = overrides
        self._loaded = {own.profile: own}

    def config(self, profile: str | None) -> Config:
        if profile not in self._loaded:
            try:
                self._loaded[profile] = _config.load(
                    None, profile, self._overrides, use_default_profile=False
                )
            except ConfigError:  # an older job's profile is gone
                self._loaded[profile] = self._own
        return self._loaded[profile]
