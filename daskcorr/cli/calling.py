"""From a command's flags to the call of its workflow."""

import functools
import pkgutil
import shlex
import signal
import threading
from collections.abc import Callable, Sequence
from typing import Any

import click

from daskcorr.cli import options

Flags = Sequence[click.Parameter]
_SHARED = ("reading", "preprocessing", "distance", "runtime")


def job(
    workflow: str, *own: click.Parameter, argument: click.Argument = options.PATHS, **groups: Flags
) -> Callable[[Callable[[], None]], click.Command]:
    """Make a command, with the name and help of the empty function that this decorates.

    It calls `workflow`, a "module:function" of `daskcorr.workflows` that is imported only then. The
    workflow gets the `own` flags as keywords, and each of `groups` as one dict, but the shared
    groups go to its `Job`. Every command has those for reading, output and runtime, unless they
    are given here.
    """
    for name, usual in options.USUAL.items():
        groups.setdefault(name, usual)
    params = [argument, *own, *(flag for flags in groups.values() for flag in flags)]
    call = functools.partial(_call, f"daskcorr.workflows.{workflow}", groups)
    return lambda stub: click.Command(
        stub.__name__, callback=call, params=params, help=stub.__doc__
    )


def _call(workflow: str, groups: dict[str, Flags], /, **flags: Any) -> None:
    """Run the workflow or, after `daskcorr plan`, plan it. Print what it has to say."""
    from daskcorr.workflows.jobs import Job
    from daskcorr.workflows.outputs import Output

    ctx = click.get_current_context()
    if threading.current_thread() is threading.main_thread():
        before = signal.signal(signal.SIGTERM, signal.default_int_handler)  # as at a wall time
        ctx.call_on_close(lambda: signal.signal(signal.SIGTERM, before))

    def is_given(name: str) -> bool:
        return ctx.get_parameter_source(name) is not click.core.ParameterSource.DEFAULT

    flags |= {name: {x.name: flags.pop(str(x.name)) for x in own} for name, own in groups.items()}
    shared = {
        group: {name: x for name, x in flags.pop(group, {}).items() if is_given(name)}
        for group in _SHARED
    }
    values = (x if isinstance(x, tuple) else [x] for key, x in ctx.params.items() if key != "path")
    out = Output(**flags.pop("output"), arguments=[x for each in values for x in each])
    out.command = shlex.join(["daskcorr", *ctx.meta["arguments"]])
    job = Job(list(flags.pop("paths", ())), out, **shared)
    if ctx.parent and ctx.parent.command.name == "plan":
        click.echo(job.plan(pkgutil.resolve_name(workflow), **flags))
    else:
        job.run(pkgutil.resolve_name(workflow), **flags)
        click.echo("\n".join(out.said))
