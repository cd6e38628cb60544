"""Runs a graph: reads what earlier starts did, plans, submits, and collects the results."""
