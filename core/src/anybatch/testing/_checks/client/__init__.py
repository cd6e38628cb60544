"""What a user is promised on every backend, checked through the public `Client`.

Jobs give their evidence on stdout, which arrives with or without a shared file system.
"""

from anybatch.testing._checks.client import (
    controls,
    data,
    dependencies,
    endings,
    groups,
    inheritance,
    limits,
    packs,
    retries,
)

# Checks start in this order, so the slow ones come first.
MODULES = (limits, inheritance, endings, data, groups, controls, dependencies, retries, packs)
