import signal
from concurrent.futures import ThreadPoolExecutor

from anybatch._journal.processes import deferring_ctrl_z


def defers():
    with deferring_ctrl_z():
        return signal.SIGTSTP in signal.pthread_sigmask(signal.SIG_BLOCK, ())


def test_only_the_main_thread_changes_its_mask_since_another_could_swallow_ctrl_c():
    with ThreadPoolExecutor(1) as pool:
        assert (defers(), pool.submit(defers).result()) == (True, False)
