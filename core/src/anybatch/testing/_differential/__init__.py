"""Runs one probe directly and as jobs, and compares all that it inherited."""
