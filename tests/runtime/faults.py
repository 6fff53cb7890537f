"""Run `daskcorr` in a process that meets a fault just after it has first stored some progress.

Usage: python -m tests.runtime.faults SIGKILL|SIGINT|SIGTERM ARGUMENTS...
       python -m tests.runtime.faults full FOLDER ARGUMENTS...   in a mount namespace of its own
"""

import contextlib
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

from click.testing import CliRunner

from daskcorr.cli import main
from daskcorr.pairwise.sources import stored
from daskcorr.runtime.starting import local_workers
from daskcorr.store.checkpoints import Checkpoint


def after_first_progress(fault):
    waiting, write, run = [fault], Checkpoint.write, stored.run

    def then_fault(function):
        def call(*args):
            function(*args)
            while waiting:
                waiting.pop()()

        return call

    def first_block_first(function, blocks, *shared, consume, **options):
        run(function, blocks[:1], *shared, consume=then_fault(consume), **options)
        run(function, blocks[1:], *shared, consume=consume, **options)

    Checkpoint.write, stored.run = then_fault(write), first_block_first


def on_a_disk_that_fills(folder, arguments):
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=80m", "tmpfs", folder], check=True)
    ballast = Path(folder, "ballast")

    def fill():
        with contextlib.suppress(OSError), ballast.open("wb", buffering=0) as file:
            while True:
                file.write(bytes(2**16))

    after_first_progress(fill)
    with local_workers(2) as client:
        arguments = [*arguments, "--scheduler", client.scheduler.address, "-o", f"{folder}/out"]
        print(CliRunner().invoke(main, arguments, catch_exceptions=False).stderr)
        ballast.unlink()
        main(arguments, standalone_mode=False)
    shutil.copytree(f"{folder}/out", f"{folder}-kept")


if __name__ == "__main__":
    if sys.argv[1] == "full":
        on_a_disk_that_fills(sys.argv[2], sys.argv[3:])
    else:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        after_first_progress(lambda: os.kill(os.getpid(), getattr(signal, sys.argv[1])))
        main(sys.argv[2:])
