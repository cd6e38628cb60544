"""`python -m anybatch`."""

import sys

from anybatch import keeper
from anybatch.client import Client

if sys.argv[1:] == keeper.ARGUMENTS:
    keeper.serve(lambda backend, config: Client(backend, config=config)._loop)
else:
    from anybatch.cli import main

    main()
