"""What runs on the node. Hydra's scan for plugins runs other modules anew, which pickle cannot follow."""

import os
from dataclasses import dataclass
from typing import Any

from hydra.core.singleton import Singleton
from hydra.core.utils import JobReturn, run_job, setup_globals
from hydra.types import HydraContext, TaskFunction
from omegaconf import DictConfig, open_dict


@dataclass
class Trial:
    """Runs the task function with one configuration."""

    context: HydraContext
    task_function: TaskFunction
    singletons: Any

    def __call__(self, overrides: list[str], config: DictConfig) -> JobReturn:
        """`overrides` are applied already. They are how `anybatch info` shows the call."""
        Singleton.set_state(self.singletons)
        setup_globals()
        with open_dict(config):
            config.hydra.job.id = os.environ["ANYBATCH_JOB_ID"]
        result = run_job(self.task_function, config, "hydra.sweep.dir", "hydra.sweep.subdir", self.context)
        _ = result.return_value  # raises what the task did, so that the job fails too and `retries` applies
        return result
