"""Chooses a backend when none is configured. It never guesses."""

from collections.abc import Mapping

from anybatch._config import Config
from anybatch._plugins import discovery
from anybatch._plugins.backend import load_backend
from anybatch.errors import AnybatchError, ConfigError

_HOW_TO_CHOOSE = "Choose with --backend, ANYBATCH_BACKEND, or backend in the configuration"


def detect(config: Config) -> str:
    """Return the one installed backend whose scheduler is present, or else the fallback."""
    return choose(probe(config))


def probe(config: Config) -> dict[str, bool | AnybatchError]:
    """Ask each installed backend whether its scheduler is present. An error says why it cannot tell."""
    answers: dict[str, bool | AnybatchError] = {}
    for name in sorted(discovery.entry_points(discovery.BACKENDS)):
        try:
            answers[name] = load_backend(name, config, policies=False).detect()
        except AnybatchError as error:
            answers[name] = error
    return answers


def choose(answers: Mapping[str, bool | AnybatchError]) -> str:
    """Return the backend that these answers of `probe` point to, or raise `ConfigError`."""
    present = [name for name, answer in answers.items() if answer is True]
    if len(present) > 1:
        raise ConfigError(f"found several schedulers: {' and '.join(present)}. {_HOW_TO_CHOOSE}")
    if present:
        return present[0]
    for name, answer in answers.items():
        # Its scheduler may well be here, and its jobs must not land on the login node.
        if isinstance(answer, AnybatchError):
            raise ConfigError(f"cannot tell whether {name} is the scheduler here: {answer}. {_HOW_TO_CHOOSE}")
    if discovery.FALLBACK in answers:
        return discovery.FALLBACK
    cause = f"the commands of {', '.join(answers)} are not on PATH" if answers else "no backend is installed"
    raise ConfigError(
        f"found no scheduler: {cause}. To run jobs on this machine, install plugins/{discovery.FALLBACK}"
    )
