"""The workers' TLS files."""

# mypy: allow-untyped-calls

import os
from collections.abc import Mapping
from pathlib import Path

from distributed import Security

from anybatch import SpecError

FOLDER = ".anybatch-tls"

# The attribute of `Security` that each flag of `dask worker` stands for. A file is named after its flag.
_ATTRIBUTES = {"tls-ca-file": "tls_ca_file", "tls-cert": "tls_worker_cert", "tls-key": "tls_worker_key"}


def from_option(security: Security | bool) -> Security:
    """Return the credentials that the `security` option stands for."""
    if isinstance(security, Security):
        return security
    if security is True:
        temporary: Security = Security.temporary()
        return temporary
    if security is False:  # each is set to `None`, or Dask's configuration would fill it in
        return Security(require_encryption=False, **dict.fromkeys(_ATTRIBUTES.values()))
    raise SpecError(f"security must be True, False or a distributed.Security, not {security!r}")


def worker_files(security: Security) -> dict[str, str]:
    """Return the text of each file that a worker needs, by its flag. It is empty without TLS."""
    files = {}
    for flag, attribute in _ATTRIBUTES.items():
        value = getattr(security, attribute)
        if not value:
            continue
        is_pem_text = "\n" in str(value)  # and not a path: Dask tells them apart in the same way
        try:
            files[flag] = value if is_pem_text else Path(value).read_text()
        except OSError as error:
            raise SpecError(f"cannot read {attribute} of security: {error}") from None
    uses_tls = bool(files) or security.require_encryption
    if uses_tls and not ("tls-ca-file" in files and "tls-cert" in files):
        raise SpecError("security needs tls_ca_file and tls_worker_cert, which the workers will use")
    return files


def write(folder: Path, files: Mapping[str, str]) -> None:
    """Write the files so that only their owner can read them."""
    folder.mkdir(0o700, exist_ok=True)
    for flag, text in files.items():
        with open(folder / flag, "w", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
            file.write(text)
