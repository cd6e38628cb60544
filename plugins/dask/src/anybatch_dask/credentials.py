"""The workers' TLS files."""

# mypy: allow-untyped-calls

import os
from pathlib import Path

from distributed import Security

from anybatch import SpecError

FOLDER = ".anybatch-tls"
_FIELDS = {"tls-ca-file": "tls_ca_file", "tls-cert": "tls_worker_cert", "tls-key": "tls_worker_key"}


def choose(security: Security | bool) -> Security:
    """The credentials that the `security` option stands for."""
    if isinstance(security, Security):
        return security
    if security is True:
        temporary: Security = Security.temporary()
        return temporary
    if security is False:
        return Security(require_encryption=False, **dict.fromkeys(_FIELDS.values()))
    raise SpecError(f"security must be True, False or a distributed.Security, not {security!r}")


def contents(security: Security) -> dict[str, str]:
    """The text of each file that a worker needs, by its flag. Empty without TLS."""
    found = {}
    for flag, field in _FIELDS.items():
        if value := getattr(security, field):
            try:
                found[flag] = value if "\n" in str(value) else Path(value).read_text()
            except OSError as error:
                raise SpecError(f"cannot read {field} of security: {error}") from None
    if (found or security.require_encryption) and not {"tls-ca-file", "tls-cert"} <= set(found):
        raise SpecError("security needs tls_ca_file and tls_worker_cert, which the workers will use")
    return found


def write(folder: Path, texts: dict[str, str]) -> None:
    """Write the files for the owner's eyes only."""
    folder.mkdir(0o700, exist_ok=True)
    for flag, text in texts.items():
        with open(folder / flag, "w", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
            file.write(text)
