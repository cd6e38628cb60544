from typing import ClassVar

import anybatch.testing


class TestLocal(anybatch.testing.BackendSuite):
    backend = "local"
    # The kit's jobs mostly sleep, and many must run at once.
    config: ClassVar = {"backends": {"local": {"cpus": 16}}}
