"""The `__main__` of a process that a call starts by `spawn` or `forkserver`.

multiprocessing would run the script again. It runs this instead, and takes its globals for the script's.
"""

if __name__ == "__mp_main__":
    from . import runner

    globals().update(runner.script_for_child())
