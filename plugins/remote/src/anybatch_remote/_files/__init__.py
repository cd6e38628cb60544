"""The laptop's files: which go up, which may come back, and the transfers.

A job's folder mirrors the laptop's absolute paths, so `../x` means the same on both sides. Transfers go in
frames of 1 MiB and resume at an offset, which a tar stream could not. Files that come back arrive in a hidden
folder, and are renamed into place once all are whole. No link or special mode is ever made.
"""
