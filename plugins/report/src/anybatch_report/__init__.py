"""`anybatch report`: what ran and what it cost. The command is its whole interface."""

__all__: list[str] = []
