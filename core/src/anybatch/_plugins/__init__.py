"""Finds backends and policies, and calls them.

- `discovery`: lists entry points and imports what they name.
- `registration`: checks a plugin's hooks against the specifications.
- `backend`: loads one backend, and calls its hooks.
- `fetching`: gives a backend's `fetch` a folder, and moves that into place.
- `options`: checks `[backends.NAME]` against the backend's constructor.
- `policies`: loads the site's policies, and lets them adjust a job.
- `detection`: chooses a backend when none is configured.
- `hidden_policies`: finds the policies that Python would pass over.
- `shell`: runs a scheduler's commands for a backend, through `process`.
- `recorder`: writes hook calls to a file, to be replayed in tests.

stevedore loads each plugin by itself, so a broken one harms no other. pluggy checks the hooks' signatures and
runs the policies' wrappers, with one manager for each backend.
"""
