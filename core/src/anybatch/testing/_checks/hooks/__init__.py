"""What a backend's hooks promise, checked with no core in between.

Exit records hide most of a backend's mistakes from a client, until the day a job leaves none.
"""

from anybatch.testing._checks.hooks import arrays, cancelling, jobs, limits, optional, outages, requests

# Checks start in this order, so the slow ones come first.
MODULES = (limits, jobs, arrays, cancelling, outages, requests, optional)
