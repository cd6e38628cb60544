"""Reaches the cluster through the system's ssh, and starts the far side there."""
