"""Finds backends and policies, and calls them."""
