"""What the commands print: messages, JSON, tables, and the output of jobs."""
