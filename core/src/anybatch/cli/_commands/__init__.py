"""The built-in commands. Each is the function of its name in the module of its name.

To add one, write that module and put its name in `NAMES`. A command does its work through `Client`, and
only `doctor` may look beneath it.
"""

NAMES = (
    "run",
    "submit",
    "status",
    "wait",
    "logs",
    "info",
    "cancel",
    "hold",
    "release",
    "update",
    "retry",
    "clean",
    "backends",
    "doctor",
    "completion",
)
"""In the order of `--help`. A module is imported only when its command is called."""
