"""`daskcorr plan`, whose subcommands are the commands themselves."""

import warnings

import click

from daskcorr.cli.clusters import assign, cluster, compare, modules
from daskcorr.cli.matrices import distances, neighbors
from daskcorr.cli.networks import images, predict, train

JOBS = [assign, cluster, compare, distances, images, modules, neighbors, predict, train]
_DEFAULTS = {job.name: {"path": "planned.zarr"} for job in JOBS}
_DEFAULTS["cluster"]["k"] = "15"
_IMPLIED = {str(job.name): job for job in (distances, neighbors, cluster)}


class _Jobs(click.Group):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if args and args[0] not in (*self.commands, *ctx.help_option_names):
            args = _with_job(args)
        return super().parse_args(ctx, args)


def _with_job(args: list[str]) -> list[str]:
    """Words that do not begin with the job. They may have `--job`, and the flags of other jobs."""
    named, args = _apart(args, [click.Option(["--job"], type=click.Choice(list(_IMPLIED)))])
    name = named.get("--job", "cluster" if any(x.startswith("-k") for x in args) else "distances")
    others = {flag.opts[0]: flag.opts for job in _IMPLIED.values() for flag in job.params}
    for flag in _IMPLIED[name].params:
        del others[flag.opts[0]]
    idle, args = _apart(args, [click.Option(opts) for opts in others.values()])
    for word in idle:
        warnings.warn(f"{word} has no part in a plan of {name}", stacklevel=1)
    return [name, *args]


def _apart(args: list[str], flags: list[click.Parameter]) -> tuple[dict[str, str], list[str]]:
    """The values that these flags have among the words, and the other words."""
    parser = click.Command("plan", params=flags, add_help_option=False)
    ctx = parser.make_context("plan", args, ignore_unknown_options=True, allow_extra_args=True)
    values = {flag.opts[0]: ctx.params[str(flag.name)] for flag in flags}
    return {flag: x for flag, x in values.items() if x is not None}, ctx.args


@click.group(
    cls=_Jobs,
    commands=JOBS,
    subcommand_metavar="JOB [ARGS]...",
    context_settings={"default_map": _DEFAULTS},
)
def plan() -> None:
    """Say how a job would run, with its memory, disk and rough time. Nothing is written.

    Put it before a whole command, of which -o may be left out. With no JOB, it plans distances,
    or cluster if -k is given. A job that cannot fit is refused, as it would be when run. With
    --radius, the data is read to count a sample's edges.
    """
