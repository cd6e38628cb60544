"""The SQLite file that holds all state. All SQL is in this package."""
