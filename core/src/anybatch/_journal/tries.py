"""Which jobs a name or a group stands for: the latest try of each.

A job that is made to replace another is its next **try**. Groups whose jobs belong together in that way
form a **series**, which has the key of its first group.
"""

from collections.abc import Collection, Iterable, Sequence

from anybatch._journal import spans
from anybatch._journal.database import IN, Database, many
from anybatch._journal.rows import ENDED, OPEN, WORKER, GroupRow
from anybatch._journal.spans import Spans

# As in the index of that name, which SQLite uses only if they are written the same way.
_SET_ASIDE = "(latest_try IS NOT NULL OR dropped OR hidden)"
_FROM_SET_ASIDE = f"""FROM jobs INDEXED BY set_aside_jobs WHERE {_SET_ASIDE} AND NOT {WORKER}
    AND group_pk {IN}"""
_LATEST = "coalesce(j.latest_try, j.pk)"
_WITH_GROUP = "FROM jobs j CROSS JOIN groups g ON g.pk = j.group_pk"
_IN_SERIES = "FROM groups g CROSS JOIN jobs j ON j.pk BETWEEN g.first_job AND g.first_job + g.size - 1"
_REPEATS_NAME = f"""g.retry_changes IS NOT NULL AND EXISTS (SELECT 1 FROM jobs earlier
    WHERE earlier.latest_try = {_LATEST} AND earlier.pk < j.pk AND earlier.name = j.name)"""
_OPEN_GROUPS = "SELECT pk FROM groups INDEXED BY open_groups WHERE open_jobs > 0"


def _equals(column: str, is_pattern: bool) -> str:
    """A test against one parameter. A pattern is a shell's, which has `[!a]` for SQLite's `[^a]`."""
    if is_pattern:
        return f"CAST({column} AS TEXT) GLOB replace(CAST(? AS TEXT), '[!', '[^')"
    return f"{column} = ?"


class Tries:
    """Reads the links between tries, and joins series. transitions.py makes the links."""

    def __init__(self, database: Database) -> None:
        self._db = database

    def latest(self, pks: Iterable[int]) -> dict[int, int]:
        """The latest try of each of these jobs, by its own key."""
        return dict(self._db.rows(f"SELECT pk, {_LATEST} FROM jobs j WHERE pk {IN}", many(pks)))

    def earlier(self, pks: Iterable[int]) -> list[int]:
        """The jobs whose latest tries these are."""
        return self._db.column(f"SELECT pk FROM jobs WHERE latest_try {IN} AND NOT hidden", many(pks))

    def of_group(self, group: GroupRow) -> list[range]:
        """A retry's group stands for its own jobs, and any other for its whole series."""
        if group.retry_changes is None:
            return self.current(self._db.column("SELECT pk FROM groups WHERE series = ?", group.series))
        later = self._db.column(f"SELECT latest_try {_FROM_SET_ASIDE} AND latest_try", many([group.pk]))
        shown = self._db.column(f"SELECT pk FROM jobs WHERE pk {IN} AND NOT hidden", many(later))
        return spans.merge([*self.current([group.pk]), *spans.of(shown)])

    def current(self, groups: Collection[int]) -> list[range]:
        """These groups' jobs, without those that are hidden, replaced or dropped."""
        return self._without(groups, "1")

    def current_or_open(self, groups: Collection[int]) -> list[range]:
        """The same, but a job that is replaced or dropped stays until it has ended."""
        return self._without(groups, f"hidden OR {ENDED}")

    def visible(self, groups: Collection[int]) -> list[range]:
        """These groups' jobs, without those that are hidden."""
        return self._without(groups, "hidden")

    def _without(self, groups: Collection[int], condition: str) -> list[range]:
        pks = many(groups)
        bounds = self._db.rows(f"SELECT first_job, first_job + size FROM groups WHERE pk {IN}", pks)
        left_out = self._db.column(f"SELECT pk {_FROM_SET_ASIDE} AND ({condition})", pks)
        return spans.without(spans.merge(range(*each) for each in bounds), left_out)

    def count_set_aside(self, groups: Iterable[int]) -> dict[int, int]:
        """For each of these groups that has any, the jobs that `current` leaves out."""
        return dict(self._db.rows(f"SELECT group_pk, count(*) {_FROM_SET_ASIDE} GROUP BY 1", many(groups)))

    def count_hidden(self, groups: Iterable[int]) -> int:
        return int(self._db.value(f"SELECT count(*) {_FROM_SET_ASIDE} AND hidden", many(groups)))

    def with_name(self, name: bytes) -> list[int]:
        """Those of the latest series with this name, and others that its submitter had not seen the end of.

        The others are open, or they did not succeed and nobody had been told so by the time of that submit.
        """
        found = self._db.rows(
            f"""SELECT g.pk, g.series {_WITH_GROUP} WHERE j.name = ? AND NOT j.hidden
            AND NOT ({_REPEATS_NAME}) ORDER BY j.pk DESC LIMIT 1""",
            name,
        )
        if not found:
            return []
        query = f"""SELECT j.pk {_IN_SERIES} WHERE g.series = ?3 AND j.name = ?1
            UNION SELECT pk FROM jobs WHERE group_pk IN ({_OPEN_GROUPS}) AND {OPEN} AND name = ?1
            UNION SELECT pk FROM jobs INDEXED BY unshown_jobs WHERE NOT shown AND name = ?1
            UNION SELECT pk FROM jobs INDEXED BY shown_jobs WHERE shown_after >= ?2 AND name = ?1"""
        return self._follow(self._db.column(query, name, *found[0]))

    def with_name_matching(self, pattern: bytes) -> list[int]:
        """What `with_name` gives for each name that matches, in one pass over the jobs."""
        query = f"""WITH named AS (
                SELECT j.pk, j.name, j.phase, j.shown, j.shown_after, j.group_pk, g.series,
                ({_REPEATS_NAME}) AS repeats {_WITH_GROUP} WHERE {_equals("j.name", True)} AND NOT j.hidden
            ), latest AS (SELECT name, series, group_pk, max(pk) FROM named WHERE NOT repeats GROUP BY name)
            SELECT named.pk FROM named JOIN latest USING (name)
            WHERE named.series = latest.series OR {OPEN} OR NOT shown OR shown_after >= latest.group_pk"""
        return self._follow(self._db.column(query, pattern))

    def ever_named(self, name: bytes, *, is_pattern: bool = False) -> list[int]:
        """Those with this name in any series."""
        query = f"SELECT pk FROM jobs WHERE {_equals('name', is_pattern)}"
        return self._follow(self._db.column(query, name))

    def with_tag(self, tag: bytes, *, is_pattern: bool = False) -> list[int]:
        """Those with this tag in the latest series that has it."""
        has_tag = _equals("j.tag", is_pattern)
        series = self._db.value(
            f"SELECT g.series {_WITH_GROUP} WHERE {has_tag} ORDER BY j.pk DESC LIMIT 1", tag
        )
        query = f"SELECT j.pk {_IN_SERIES} WHERE g.series = ? AND {has_tag}"
        return self._follow(self._db.column(query, series, tag))

    def _follow(self, pks: Sequence[int]) -> list[int]:
        """Their latest tries. Dropped ones count only if there are no others."""
        query = f"""SELECT pk, dropped FROM jobs
            WHERE pk IN (SELECT {_LATEST} FROM jobs j WHERE pk {IN}) AND NOT hidden ORDER BY pk"""
        rows = self._db.rows(query, many(pks))
        return [pk for pk, dropped in rows if not dropped] or [pk for pk, _ in rows]

    def tagged_among(self, pks: Iterable[int], tag: bytes, *, is_pattern: bool = False) -> list[int]:
        query = f"SELECT pk FROM jobs WHERE pk {IN} AND {_equals('tag', is_pattern)} ORDER BY pk"
        return self._db.column(query, many(pks), tag)

    def any_tag_is_a_number(self, pks: Iterable[int]) -> bool:
        query = f"SELECT 1 FROM jobs WHERE pk {IN} AND CAST(tag AS TEXT) NOT GLOB '*[^0-9]*'"
        return self._db.exists(query, many(pks))

    # Series

    def join_series(self, groups: Collection[int]) -> int:
        """Make one series of those that these groups are in, and return its key."""
        series = self._db.column(f"SELECT DISTINCT series FROM groups WHERE pk {IN}", many(groups))
        first: int = min(series)
        if later := [each for each in series if each != first]:
            self._db.run(f"UPDATE groups SET series = ? WHERE series {IN}", first, many(later))
        return first

    def series_sizes(self, series: Iterable[int]) -> dict[int, int]:
        """How many groups each has."""
        return dict(
            self._db.rows(f"SELECT series, count(*) FROM groups WHERE series {IN} GROUP BY 1", many(series))
        )

    def groups_in(self, series: Iterable[int]) -> list[int]:
        return self._db.column(f"SELECT pk FROM groups WHERE series {IN}", many(series))

    def listed_outside(self, series: int, chosen: Spans) -> list[int]:
        """The ended jobs that a series stands for, other than these."""
        others = spans.without(self.current(self.groups_in([series])), (pk for span in chosen for pk in span))
        return self._db.column(f"SELECT j.pk {spans.WITHIN} WHERE {ENDED}", spans.encode(others))
