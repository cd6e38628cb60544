"""The fault suite. docs/faults.md has its method and its figures."""
