"""The `theodolite` command in a process of its own."""

import io
import time
from contextlib import redirect_stdout

from measuring import peak_megabytes, serve

from theodolite.cli import main


def answer(arguments):
    with redirect_stdout(io.StringIO()) as printed:
        status = main(arguments)
    costs = {"peak": round(peak_megabytes()), "cpu_seconds": time.process_time()}
    return {"status": status, "printed": printed.getvalue(), **costs}


if __name__ == "__main__":
    serve(answer)
