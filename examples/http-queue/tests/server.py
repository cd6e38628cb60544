"""A toy scheduler on loopback. It starts each job at once, in a folder of its own with what was uploaded.

Every request is a POST of JSON, and every answer is `{"jobs": [...]}`.

/submit    name, token, cpus, script, and inputs: a tar file for each element
/list      tokens
/cancel    jobs: pairs of an id and a token
/download  jobs, and the folder to pack
"""

import base64
import contextlib
import io
import json
import os
import secrets
import signal
import subprocess
import tarfile
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

CPUS = 64


@dataclass
class Job:
    id: str
    token: str
    folder: Path
    process: subprocess.Popen
    cancelled: bool = False

    def row(self):
        code = self.process.poll()
        state = "running" if code is None else "ended"
        return {"id": self.id, "token": self.token, "state": state, "code": code, "cancelled": self.cancelled}

    def kill(self):
        if self.process.poll() is None:
            self.cancelled = True
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()


class Queue(HTTPServer):
    """`faults` has, by path, a status and a body to answer with after the work. A status of 0 hangs up."""

    def __init__(self, folder):
        super().__init__(("127.0.0.1", 0), Handler)
        self.folder, self.jobs, self.faults, self.requests = folder, {}, {}, []
        self.options = {"url": f"http://127.0.0.1:{self.server_port}", "api_key": secrets.token_hex()}

    def submit(self, name, token, cpus, script, inputs):
        if cpus > CPUS:
            raise ValueError(f"a node has {CPUS} CPUs")
        return [self.start(token, script, index, tar).row() for index, tar in enumerate(inputs)]

    def start(self, token, script, index, tar):
        id = str(len(self.jobs) + 1)
        (folder := self.folder / id).mkdir()
        with tarfile.open(fileobj=io.BytesIO(base64.b64decode(tar))) as archive:
            archive.extractall(folder, filter="data")
        (folder / "script").write_text(script)
        process = subprocess.Popen(
            ["bash", "script"],
            cwd=folder,
            env={"PATH": os.defpath, "HTTPQ_INDEX": str(index)},
            start_new_session=True,
            **dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL),
        )
        self.jobs[id, token] = Job(id, token, folder, process)
        return self.jobs[id, token]

    def list(self, tokens):
        return [job.row() for job in self.jobs.values() if job.token in tokens]

    def cancel(self, jobs):
        for job in self.known(jobs):
            job.kill()
        return []

    def download(self, jobs, folder):
        return [
            {"tar": packed(job.folder / folder)} for job in self.known(jobs) if (job.folder / folder).is_dir()
        ]

    def known(self, keys):
        return [self.jobs[id, token] for id, token in keys if (id, token) in self.jobs]


def packed(folder):
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode="w") as archive:
        archive.add(folder, arcname=".")
    return base64.b64encode(data.getvalue()).decode()


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        queue, path = self.server, self.path.removeprefix("/")
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        queue.requests.append(path)
        if self.headers["Authorization"] != f"Bearer {queue.options['api_key']}":
            return self.send_error(401, "the key has expired")
        work = {
            "submit": queue.submit,
            "list": queue.list,
            "cancel": queue.cancel,
            "download": queue.download,
        }
        try:
            answer = json.dumps({"jobs": work[path](**body)})
        except ValueError as error:
            return self.send_error(422, str(error))
        status, answer = queue.faults.get(path, (200, answer))
        if status:
            self.send_response(status)
            self.send_header("Content-Length", str(len(answer)))
            self.end_headers()
            self.wfile.write(answer.encode())
        return None

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def serving(folder):
    with Queue(folder) as queue:
        thread = threading.Thread(target=queue.serve_forever, args=[0.05])
        thread.start()
        try:
            yield queue
        finally:
            queue.shutdown()
            thread.join()
            for job in queue.jobs.values():
                job.kill()
