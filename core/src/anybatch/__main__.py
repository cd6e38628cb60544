"""`python -m anybatch`."""

import sys

from anybatch._client.client import Client
from anybatch._engine import keeper

if sys.argv[1:] == keeper.ARGUMENTS:
    keeper.serve(lambda backend, config: Client(backend, config=config)._loop)
else:
    from anybatch.cli import main

    main()
