"""Runs each round of a sweep as the calls of one executor."""

import copy
import logging
from collections.abc import Sequence
from concurrent.futures import Future, as_completed
from pathlib import Path
from typing import Any

from hydra.core.singleton import Singleton
from hydra.core.utils import JobReturn, JobStatus, configure_log, filter_overrides, setup_globals
from hydra.errors import CompactHydraException
from hydra.plugins.launcher import Launcher
from hydra.types import HydraContext, TaskFunction
from omegaconf import DictConfig, OmegaConf, open_dict, read_write

from ._trial import Trial

log = logging.getLogger(__name__)


class AnybatchLauncher(Launcher):
    """Its settings are `backend`, `profile`, and the keywords of `anybatch_futures.Executor`."""

    def __init__(self, **settings: Any) -> None:
        self._settings: dict[str, Any] = {
            name: OmegaConf.to_container(value, resolve=True) if OmegaConf.is_config(value) else value
            for name, value in settings.items()
            if value is not None
        }

    def setup(self, *, hydra_context: HydraContext, task_function: TaskFunction, config: DictConfig) -> None:
        from anybatch import AnybatchError, Client
        from anybatch_futures import Executor

        self._context, self._task_function, self._config = hydra_context, task_function, config
        if not config.hydra.verbose:  # Hydra shows all that is logged as INFO, which is every call and event
            logging.getLogger("anybatch").setLevel(logging.WARNING)
        settings = dict(self._settings)
        if any(settings.get(count, 1) != 1 for count in ("nodes", "ranks_per_node")):
            settings.setdefault("launcher", "auto")  # as for `ranks`: the task runs on each
        try:
            client = Client(settings.pop("backend", None), profile=settings.pop("profile", None))
            if client.remote:
                raise CompactHydraException(f"the trials need the sweep's folder: run it on {client.remote}")
            self._executor = Executor(client, **settings)
        except AnybatchError as error:
            raise CompactHydraException(f"hydra.launcher: {error}") from None

    def launch(self, job_overrides: Sequence[Sequence[str]], initial_job_idx: int) -> Sequence[JobReturn]:
        """Wait for all of these trials, whichever of them fail. Ctrl-C cancels them."""
        setup_globals()
        configure_log(self._config.hydra.hydra_logging, self._config.hydra.verbose)
        folder = Path(self._config.hydra.sweep.dir)
        folder.mkdir(parents=True, exist_ok=True)
        if "mode" in self._config.hydra.sweep:
            folder.chmod(int(str(self._config.hydra.sweep.mode), 8))
        log.info(f"Launching {len(job_overrides)} jobs with anybatch, into {folder}")
        configs = [self._compose(number, each) for number, each in enumerate(job_overrides, initial_job_idx)]
        trial = Trial(self._context, self._task_function, Singleton.get_state())
        try:
            futures = self._executor.submit_each(trial, map(filter_overrides, job_overrides), configs)
            if futures and (first := futures[0].job):
                log.info(f"Submitted: `anybatch status {first.group}` shows them")
            config_of: dict[Future[Any], DictConfig] = dict(zip(futures, configs, strict=True))
            results = {future: _result(future, config_of[future]) for future in as_completed(futures)}
            return [results[future] for future in futures]
        except KeyboardInterrupt:
            self._executor.terminate_workers()
            log.info("The sweep's jobs are cancelled")
            raise

    def _compose(self, number: int, overrides: Sequence[str]) -> DictConfig:
        """Here and not on the node, so that an edit of the configuration reaches no job that waits."""
        log.info(f"\t#{number} : {' '.join(filter_overrides(overrides))}")
        config = self._context.config_loader.load_sweep_config(self._config, list(overrides))
        with open_dict(config):
            config.hydra.job.num = number
        return config


def _result(future: Future[Any], config: DictConfig) -> JobReturn:
    from anybatch import AnybatchError

    error = future.exception()
    if error is None:
        result: JobReturn | list[JobReturn] = future.result()
        return result[0] if isinstance(result, list) else result  # of ranks, the first speaks for all

    # A sweeper raises only the first failure, and shows no traceback for a compact one.
    cause = str(error) if isinstance(error, AnybatchError) else repr(error)
    log.error(f"#{config.hydra.job.num} failed: {cause.splitlines()[0]}")
    if isinstance(error, AnybatchError):
        original, error = error, CompactHydraException(cause)
        error.__cause__ = original
    task_config = copy.deepcopy(config)
    with read_write(task_config), open_dict(task_config):
        del task_config["hydra"]
    return JobReturn(
        overrides=list(config.hydra.overrides.task),
        cfg=task_config,
        hydra_cfg=OmegaConf.masked_copy(config, "hydra"),
        task_name=config.hydra.job.name,
        status=JobStatus.FAILED,
        _return_value=error,
    )
