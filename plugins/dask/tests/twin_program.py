"""A user's script, which runs the same cases on `LocalCluster` or on ours, and prints what it saw.

The test copies it into a project, so that modules lie beside it and the working folder is another.
"""

import asyncio
import importlib
import json
import os
import sys
from pathlib import Path

PROJECT = Path(__file__).parents[1]
sys.path.append(str(PROJECT / "library"))
sys.meta_path.append(importlib.import_module("editable_hook").Finder)

import beside  # noqa: E402
import dask  # noqa: E402
import deleted  # noqa: E402
import distributed  # noqa: E402
import editable  # noqa: E402
import edited  # noqa: E402
from package import inner  # noqa: E402

CASES = {}


def case(function):
    CASES[function.__name__] = function
    return function


def without_scratch(folders):
    return [folder for folder in dict.fromkeys(folders) if "dask-scratch-space" not in folder]


def value_of(module):
    return importlib.import_module(module).VALUE


@case
def a_module_beside_the_script(client):
    return client.submit(beside.double, beside.Number(21)).result().value


@case
def a_module_that_only_the_task_imports(client):
    return client.submit(value_of, "lazy").result()


@case
def a_package_on_an_added_path_with_its_data(client):
    return client.submit(inner.read_data).result()


@case
def a_path_added_after_the_cluster_was_made(client):
    return client.submit(value_of, "late").result()


@case
def an_editable_install(client):
    return client.submit(editable.value).result()


@case
def a_module_edited_since_the_scale(client):
    return client.submit(edited.value).result()


@case
def a_module_deleted_since_the_scale(client):
    return client.submit(deleted.value).result()


@case
def the_search_path(client):
    theirs = client.submit(lambda: sys.path).result()
    return without_scratch(theirs) == without_scratch(sys.path)


@case
def the_working_folder(client):
    return client.submit(lambda: Path("here.txt").read_text()).result()


@case
def the_environment(client):
    return client.submit(lambda: os.environ.get("SET_LATE")).result()


@case
def the_arguments(client):
    return client.submit(lambda: sys.argv[2:]).result()


@case
def settings_made_in_code(client):
    return client.submit(lambda: [dask.config.get(key) for key in ("array.chunk-size", "my.own")]).result()


@case
def a_workers_own_setting(client):
    return list(client.run(lambda dask_worker: dask_worker.memory_manager.memory_pause_fraction).values())


@case
def a_preload_beside_the_script(client):
    return list(client.run(lambda dask_worker: dask_worker.preloaded).values())


@case
def an_exception_of_the_users_own(client):
    return isinstance(client.submit(beside.fail).exception(), beside.Failure)


@case
def a_task_that_submits_tasks(client):
    def parent():
        with distributed.worker_client() as inner_client:
            return inner_client.submit(beside.double, beside.Number(2)).result().value

    return client.submit(parent).result()


@case
def an_uploaded_file_wins(client):
    upload = PROJECT / "upload/lazy.py"
    client.upload_file(str(upload))
    return client.submit(value_of, "lazy", pure=False).result()


@case
def a_restart_takes_up_an_edit(client):
    (PROJECT / "scripts/deleted.py").write_text("")
    client.restart()
    return client.submit(edited.value).result()


def make_cluster(kind):
    if kind == "LocalCluster":
        options = {"threads_per_worker": 1, "dashboard_address": "127.0.0.1:0", "preload": ["preload"]}
        return distributed.LocalCluster(n_workers=0, host="127.0.0.1", **options)
    from anybatch_dask import Cluster

    # The job waits, as in a queue, until the modules have been edited.
    queue = f"until [ -e {PROJECT}/go ]; do sleep 0.05; done"
    return Cluster(client=kind, host="127.0.0.1", setup=queue, worker_args=["--preload", "preload"])


async def awaited(cluster):
    await cluster


def main(kind):
    with make_cluster(kind) as cluster, distributed.Client(cluster) as client:
        sys.path.append(str(PROJECT / "late"))
        os.environ["SET_LATE"] = "yes"
        os.chdir(PROJECT / "elsewhere")
        settings = {"array.chunk-size": "7MiB", "my.own": [1], "distributed.worker.memory.pause": 0.77}
        dask.config.set(settings)
        cluster.scale(1)
        asyncio.run_coroutine_threadsafe(awaited(cluster), cluster.loop.asyncio_loop).result()

        Path(edited.__file__).write_text("def value(): return 'after the edit'")
        Path(deleted.__file__).unlink()
        (PROJECT / "go").touch()
        client.wait_for_workers(1)
        seen = {}
        for name, function in CASES.items():
            try:
                seen[name] = function(client)
            except Exception as error:
                seen[name] = repr(error)
    print(json.dumps(seen))


if __name__ == "__main__":
    main(sys.argv[1])
