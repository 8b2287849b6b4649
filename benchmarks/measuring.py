"""Helpers for all benchmarks. They need only the standard library, so peers can import them."""

import argparse
import json
import os
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path


class Contestant:
    """A script in a process of its own, which answers each request with a line of JSON.

    Contestants take turns, so that whatever else slows the machine slows them all alike.
    """

    def __init__(self, python, script, *arguments):
        command = [python, script, *map(str, arguments)]
        self._process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )

    def ask(self, **request):
        print(json.dumps(request), file=self._process.stdin, flush=True)
        return json.loads(self._process.stdout.readline())

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._process.communicate()


def serve(answer):
    """Answer the requests of a `Contestant`. Its script calls this."""
    for line in sys.stdin:
        print(json.dumps(answer(**json.loads(line))), flush=True)


def command(*arguments):
    """Run `theodolite` in a new process. Return what it `printed`, its `peak` and `cpu_seconds`."""
    with Contestant(sys.executable, Path(__file__).with_name("command_contestant.py")) as process:
        answer = process.ask(arguments=[*map(str, arguments)])
    if answer["status"]:
        raise SystemExit(f"theodolite {arguments[0]} failed")
    return answer


def scores(*arguments):
    """Run `theodolite eval`, and return its scores."""
    return json.loads(command("eval", *arguments, "--json")["printed"])


def reference(*parts):
    """Return a path in the reference data."""
    return Path(os.environ["THEODOLITE_REFERENCE"], "data", *parts)


def release_source(commit, folder):
    """Unpack the package as it was at a commit into `folder`, and return its `src` folder."""
    archive = ["git", "archive", "--output", folder / "release.zip", commit, "src"]
    subprocess.run(archive, check=True, cwd=Path(__file__).parents[1])
    shutil.unpack_archive(folder / "release.zip", folder)
    return folder / "src"


def timed(work, *arguments):
    began = time.perf_counter()
    return work(*arguments), time.perf_counter() - began


def run_parts(description, *parts):
    """Run the parts that the command line names, or all. Each is given an empty folder."""
    by_name = {part.__name__: part for part in parts}
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("parts", nargs="*", default=list(by_name), help=", ".join(by_name))
    for name in parser.parse_args().parts:
        with tempfile.TemporaryDirectory() as scratch:
            by_name[name](Path(scratch))


def peak_megabytes():
    """Return this process's peak resident memory."""
    status = Path("/proc/self/status")
    if status.exists():  # On Linux `ru_maxrss` would include the parent's.
        return int(status.read_text().partition("VmHWM:")[2].split()[0]) * 1024 / 1e6
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


def print_table(title, columns, rows):
    print(f"\n{title}\n")
    for row in (columns, ["---"] * len(columns), *rows):
        print("|", " | ".join(map(str, row)), "|", flush=True)
