"""`hydra/launcher=anybatch`. Every Hydra program imports this package, so it imports no part of anybatch."""

from hydra.core.config_store import ConfigStore

_CLIENT = "backend profile"
_EXECUTOR = "max_running pack workers slots worker_time worker_python python modules"
_JOB = """cpus memory time queue account priority disk gpus gpu_type hosts nodes ranks ranks_per_node
    cpus_per_rank launcher cwd env inherit_env setup prefix stdin stdout stderr join_output
    after after_any retries retry_on grow warn_before warn_signal restartable inputs outputs native"""

ConfigStore.instance().store(
    group="hydra/launcher",
    name="anybatch",
    node={
        "_target_": "hydra_plugins.anybatch_launcher.launcher.AnybatchLauncher",
        "name": "${hydra.job.name}",
        **dict.fromkeys(f"{_CLIENT} {_EXECUTOR} {_JOB}".split()),
    },
    provider="anybatch",
)
