"""Real processes, for tests of kills, signals and ranks."""

import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
TOY = ("-m", "tests.training.toy")
TORCHRUN = ("-m", "torch.distributed.run")

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")


@contextmanager
def started(*arguments, **options):
    """Python with these arguments, in a process group of its own that does not outlive the test."""
    process = subprocess.Popen(
        [sys.executable, *map(str, arguments)],
        cwd=ROOT,
        env=os.environ | {"OMP_NUM_THREADS": "1"},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        start_new_session=True,
        **options,
    )
    try:
        yield process
    finally:
        if os.name == "posix":
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
        process.kill()
        process.wait()
        process.stdout.close()


def finish(process, status=0):
    """Wait for the expected exit status, and return all that was printed."""
    output, _ = process.communicate(timeout=300)
    assert process.returncode == status, output
    return output


def python(*arguments, status=0, **options):
    with started(*arguments, **options) as process:
        return finish(process, status)


def torchrun(ranks, *arguments, status=0):
    place = "--master-addr=127.0.0.1", f"--master-port={free_port()}"
    return python(*TORCHRUN, f"--nproc-per-node={ranks}", *place, *arguments, status=status)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_until(condition, process):
    deadline = time.monotonic() + 200
    while not condition():
        assert process.poll() is None or condition(), process.stdout.read()
        assert time.monotonic() < deadline
        time.sleep(0.0005)


def logged_steps(run):
    with suppress(FileNotFoundError):
        return (run / "metrics.jsonl").read_bytes().count(b"\n")
    return 0
