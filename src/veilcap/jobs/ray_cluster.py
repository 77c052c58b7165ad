"""Joining a Ray cluster, or starting one that keeps to this machine."""

import logging
import os
import secrets
import site
import socket
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from veilcap.base.errors import VeilcapError
from veilcap.models.backends.hardware import cores

LOCAL = "local"
_QUIET: dict[str, Any] = {"logging_level": logging.ERROR, "log_to_driver": False}
_CLIENT_SCHEME = "ray://"
# Workers hold the key. Ray calls this in each of them, before its first task.
_WORKERS = {"worker_process_setup_hook": "veilcap.base.core_dumps.forbid_core_dumps"}


@contextmanager
def connected(address: str) -> Iterator[None]:
    """`address` is HOST:PORT, "auto" for a cluster that this machine is part of, or "local"."""
    if address.startswith(_CLIENT_SCHEME):
        raise VeilcapError(
            f"--ray {address}: Ray Data does not run through Ray Client. Run the command on a node "
            "of the cluster, with --ray auto."
        )
    if address not in (LOCAL, "auto"):
        _knock(address)
    # Ray reads these as it is imported, and its processes inherit them.
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    os.environ.setdefault("RAY_BACKEND_LOG_LEVEL", "fatal")  # Ray Data sets off its own warnings
    if address == LOCAL:
        os.environ.setdefault("RAY_worker_niceness", "0")
        os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"  # loopback, on Linux too
        # Or any user of this machine could run code in it, and read the key.
        os.environ |= {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": _local_token()}
    import ray

    # Ray prints news of a lost node to standard output, where it would land among the captions.
    with tempfile.TemporaryDirectory() as home, redirect_stdout(sys.stderr):
        try:
            if address == LOCAL:
                _start(Path(home))
            else:
                ray.init(address, runtime_env={**_WORKERS}, **_QUIET)
        except Exception as error:  # Ray's errors share no base
            raise VeilcapError(f"--ray {address}: {last_line(error)}") from None
        try:
            yield
        finally:
            ray.shutdown()


def last_line(error: Exception) -> str:
    """Ray's errors hold whole tracebacks, which end in the cause."""
    return str(error).strip().rpartition("\n")[2].strip() or type(error).__name__


@cache
def _local_token() -> str:
    """Ray keeps the first one that it has read, so a job's next pass must start with the same."""
    return secrets.token_hex(32)


def _knock(address: str) -> None:
    """Ray would try an address where nothing listens for many minutes."""
    try:
        parts = urlsplit(f"//{address}")
        if not (parts.hostname and parts.port):
            raise ValueError
        socket.create_connection((parts.hostname, parts.port), timeout=10).close()
    except ValueError:
        raise VeilcapError(f"--ray {address}: give HOST:PORT, auto or local") from None
    except OSError as error:
        raise VeilcapError(
            f"--ray {address}: no cluster answers there ({error.strerror or error})"
        ) from None


def _start(home: Path) -> None:
    import ray

    # Even with its statistics off, Ray asks three clouds' metadata addresses where it runs,
    # unless it finds this file in its home. The workers get the real home back.
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    real = str(Path.home())
    variable = "USERPROFILE" if sys.platform == "win32" else "HOME"  # as `expanduser` reads it
    os.environ.setdefault("PYTHONUSERBASE", site.getuserbase())
    os.environ[variable] = str(home)
    try:
        ray.init(
            LOCAL,
            num_cpus=cores(),
            resources={"TPU": 0},  # looking for one would also ask a metadata address
            include_dashboard=False,
            object_store_memory=2**29,  # it holds a model, names and captions, and no photo
            runtime_env={**_WORKERS, "env_vars": {variable: real}},
            **_QUIET,
        )
    finally:
        os.environ[variable] = real
