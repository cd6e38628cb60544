"""What the shell offers on Tab. It asks no scheduler, and offers nothing if something is broken."""

import contextlib
import os

import click
from click.shell_completion import CompletionItem

from anybatch import _config as config
from anybatch._engine import entries
from anybatch._journal.database import Journal
from anybatch._plugins import discovery
from anybatch.cli._text import safe_text
from anybatch.errors import AnybatchError

_MOST = 100
_GROUPS = """SELECT g.id, j.name FROM groups g JOIN jobs j ON j.pk = g.first
    WHERE instr(g.id, ?1) = 1 OR ?1 = '' ORDER BY g.pk DESC LIMIT ?2"""
_MEMBERS = f"{entries.SELECT} WHERE g.id = ? AND g.numbered AND instr('.' || j.idx, ?) = 1 LIMIT ?"


def ids(ctx: click.Context, _: click.Parameter, typed: str) -> list[CompletionItem]:
    """The latest ids, `last`, and after a dot the jobs of that group."""
    found = [CompletionItem("last")] if "last".startswith(typed) else []
    with contextlib.suppress(AnybatchError, UnicodeError):
        journal = Journal(config.load(profile=ctx.meta.get("anybatch.profile")).state_dir)
        if journal.path.exists():
            group, dot, index = typed.partition(".")
            rows = (
                [(entries.job_id(r), r["name"]) for r in journal.rows(_MEMBERS, group, dot + index, _MOST)]
                if dot
                else [(row["id"], row["name"]) for row in journal.rows(_GROUPS, typed, _MOST)]
            )
            found += [CompletionItem(id, help=safe_text(os.fsdecode(name))[:40]) for id, name in rows]
    return found


def backends(ctx: click.Context, _: click.Parameter, typed: str) -> list[str]:
    """The installed backends."""
    return sorted(name for name in discovery.entry_points(discovery.BACKENDS) if name.startswith(typed))


def profiles(ctx: click.Context, _: click.Parameter, typed: str) -> list[str]:
    """The configured profiles."""
    with contextlib.suppress(AnybatchError):
        return sorted(name for name in config.profiles() if name.startswith(typed) and name.isprintable())
    return []


def files(ctx: click.Context, _: click.Parameter, typed: str) -> list[CompletionItem]:
    """Leave it to the shell."""
    return [CompletionItem(typed, type="file")]


def folders(ctx: click.Context, _: click.Parameter, typed: str) -> list[CompletionItem]:
    """Leave it to the shell."""
    return [CompletionItem(typed, type="dir")]
