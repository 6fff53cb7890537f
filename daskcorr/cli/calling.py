"""From a command's flags to the call of its workflow."""

import shlex
import signal
import threading
from collections.abc import Callable
from typing import Any

import click

_SHARED = ("reading", "preprocessing", "distance", "runtime")


def call(workflow: Callable[..., Any], flags: dict[str, Any]) -> None:
    """Run the workflow or, after `daskcorr plan`, plan it. Print what it has to say."""
    from daskcorr.workflows.jobs import Job
    from daskcorr.workflows.outputs import Output

    ctx = click.get_current_context()
    if threading.current_thread() is threading.main_thread():
        before = signal.signal(signal.SIGTERM, signal.default_int_handler)  # as at a wall time
        ctx.call_on_close(lambda: signal.signal(signal.SIGTERM, before))

    def is_given(name: str) -> bool:
        return ctx.get_parameter_source(name) is not click.core.ParameterSource.DEFAULT

    shared = {
        group: {name: x for name, x in flags.pop(group, {}).items() if is_given(name)}
        for group in _SHARED
    }
    values = (x if isinstance(x, tuple) else [x] for key, x in ctx.params.items() if key != "path")
    out = Output(**flags.pop("output"), arguments=[x for each in values for x in each])
    out.command = shlex.join(["daskcorr", *ctx.meta["arguments"]])
    job = Job(list(flags.pop("paths", ())), out, **shared)
    if ctx.parent and ctx.parent.command.name == "plan":
        click.echo(job.plan(workflow, **flags))
    else:
        job.run(workflow, **flags)
        click.echo("\n".join(out.said))
