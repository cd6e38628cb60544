"""What the checks work with: one `SuiteContext` for a run of the kit, and a `CheckContext` for each check."""
