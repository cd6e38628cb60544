"""`snakemake --executor anybatch`. Snakemake looks for these three names."""

from dataclasses import dataclass, field
from typing import Optional

from snakemake_interface_executor_plugins.settings import CommonSettings, ExecutorSettingsBase

from snakemake_executor_plugin_anybatch._executor import Executor

__all__ = ["Executor", "ExecutorSettings", "common_settings"]

_Text = Optional[str]  # noqa: UP045 (Snakemake's parser does not read `str | None`)


@dataclass
class ExecutorSettings(ExecutorSettingsBase):  # type: ignore[misc]
    """Each is a flag, such as `--anybatch-backend`, and a key of a Snakemake profile."""

    backend: _Text = field(default=None, metadata={"help": "The default is configured or detected."})
    profile: _Text = field(default=None, metadata={"help": "A profile of anybatch's configuration."})
    ignore: _Text = field(
        default=None, metadata={"help": "Resources not to ask the scheduler for, such as disk_mb,qos."}
    )


common_settings = CommonSettings(
    non_local_exec=True,
    implies_no_shared_fs=False,
    job_deploy_sources=False,
    pass_envvar_declarations_to_cmd=False,  # they may be secrets, so they go in the job's `env`
    auto_deploy_default_storage_provider=False,
)
