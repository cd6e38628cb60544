"""`python -m anybatch.testing BACKEND` runs the conformance kit on this cluster."""

import importlib.util
import sys
import tempfile
from pathlib import Path

import click

from anybatch import _config as config
from anybatch._plugins.backend import load_backend
from anybatch.errors import AnybatchError

_TEST_MODULE = """\
from anybatch.testing import BackendSuite


class TestBackend(BackendSuite):
    backend = {backend!r}
    config = {config!r}
    folder = {folder!r}
    patience = {patience!r}
"""


@click.command(context_settings={"ignore_unknown_options": True, "help_option_names": ["-h", "--help"]})
@click.argument("backend")
@click.option(
    "--folder",
    type=click.Path(exists=True, file_okay=False, writable=True, resolve_path=True),
    default=".",
    help="A folder that the nodes can reach. The default is this one.",
)
@click.option("--queue", help="The queue for the kit's jobs.")
@click.option("--account", help="The account to charge.")
@click.option("--time", metavar="TIME", help="The time limit of the kit's jobs, where a site wants one.")
@click.option("--poll-interval", metavar="TIME", help="Time between queries, such as 10s. The default is 1s.")
@click.option(
    "--patience", type=click.IntRange(1), default=600, show_default=True, help="Seconds to wait for a job."
)
@click.argument("pytest_options", nargs=-1, type=click.UNPROCESSED)
def main(
    backend: str,
    folder: str,
    queue: str | None,
    account: str | None,
    time: str | None,
    poll_interval: str | None,
    patience: int,
    pytest_options: tuple[str, ...],
) -> None:
    """Run the conformance kit on an installed BACKEND. It submits about 180 small jobs.

    The usual configuration files apply. Other options go to pytest: -k hooks, -v, -x.
    """
    settings = {
        "defaults": {"queue": queue, "account": account, "time": time},
        "scheduler": {"poll_interval": poll_interval},
    }
    try:
        load_backend(backend, config.load(backend=backend, overrides=settings))
    except AnybatchError as error:
        raise click.UsageError(str(error)) from None
    if not importlib.util.find_spec("pytest"):
        raise click.UsageError("the kit needs pytest: pip install pytest")
    import pytest

    with tempfile.TemporaryDirectory() as root:
        module = Path(root, "test_conformance.py")
        source = _TEST_MODULE.format(backend=backend, config=settings, folder=folder, patience=patience)
        module.write_text(source, encoding="utf-8")
        ini = Path(root, "pytest.ini")  # so that pytest reads no settings from the user's own project
        ini.write_text("[pytest]\n")
        sys.exit(pytest.main([str(module), "-c", str(ini), "-ra", "-p", "no:cacheprovider", *pytest_options]))


if __name__ == "__main__":
    main(prog_name="python -m anybatch.testing")
