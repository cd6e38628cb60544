"""`anybatch doctor`, the one command that looks beneath `Client`."""

from anybatch.cli._commands.doctor.command import doctor

__all__ = ["doctor"]
