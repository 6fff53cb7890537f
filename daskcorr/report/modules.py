"""What a search for modules found, in words, figures and tables."""

from collections.abc import Iterator
from functools import partial

import pandas as pd
import xarray as xr

from daskcorr import plot
from daskcorr.formats.csv_writer import named_rows
from daskcorr.report import methods
from daskcorr.report.page import Picture, Section, Summary
from daskcorr.runtime.lazy_values import computed


def by_gene(result: xr.Dataset) -> pd.DataFrame:
    """One row a gene: `name`, `module`, `sign` and `membership`."""
    columns = {"name": "var", "module": "labels", "sign": "sign", "membership": "membership"}
    return pd.DataFrame({name: result[key].to_numpy() for name, key in columns.items()})


def by_sample(result: xr.Dataset) -> Iterator[pd.DataFrame]:
    """In blocks, one row a sample: `name`, then each module's eigengene."""
    values = result["eigengenes"].data
    titles = [f"module_{number}" for number in range(values.shape[1])]
    return named_rows(
        result.get_index("obs"), lambda at: pd.DataFrame(computed(values[at]), columns=titles)
    )


def summarise(result: xr.Dataset) -> Summary:
    """The report on the result of `dc.modules`."""
    genes = by_gene(result)
    inside = genes[genes["module"] >= 0].sort_values("membership", key=abs, ascending=False)
    groups = inside.groupby("module")
    table = pd.DataFrame(
        {
            "size": groups.size(),
            "opposite": groups["sign"].agg(lambda signs: (signs < 0).sum()),
            "variance explained": result["variance_explained"].to_numpy(),
            "hub genes": groups["name"].agg(lambda names: ", ".join(map(str, names.head(5)))),
        }
    )
    finding = f"{len(inside):,} of {len(genes):,} genes fall into {len(table)} modules."
    note = (
        "Opposite genes fall when the module's eigengene rises. Hub genes follow it most closely. "
        "The variance explained is the eigengene's share of the standardised genes'."
    )
    height, record = 0.8 + 1.6 * -(-min(len(table), 12) // 3), result.attrs
    courses = Picture(partial(plot.modules, result), 8.8, height, "The largest modules.")
    tree = Picture(partial(plot.dendrogram, result), 8.8, 4.2, "The top of the genes' tree.")
    how = (
        f"The {len(genes):,} genes were joined by average linkage, and modules of at least "
        f"{record['min_size']} genes were found by the dynamic hybrid cut (Langfelder et al. 2008) "
        f"with deepSplit = {record['deep_split']}. A module's eigengene is the first principal "
        "component of its standardised genes; genes whose absolute correlation with it was below "
        f"{record['min_membership']:.2f} were removed."
    )
    sections = [Section("Modules", note, table.reset_index(), [courses, tree])]
    text = methods.paragraph(methods.distance(record), how, record=record)
    return Summary([finding], sections, text)
