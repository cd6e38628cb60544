"""Moves jobs on: reads their records, asks the scheduler, settles how they ended, and submits."""
