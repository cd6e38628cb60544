"""The exit statuses that all commands share."""

NOT_SUCCEEDED = 1
BAD_INPUT = 2
NO_ANSWER = 3

SIGNAL_BASE = 128  # plus the number of the signal, as a shell has it
