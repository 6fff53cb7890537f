"""What a search for modules found, in words and tables."""

import pandas as pd
import xarray as xr

from daskcorr.report.page import Section


def by_gene(result: xr.Dataset) -> pd.DataFrame:
    """One row a gene: `name`, `module`, `sign` and `membership`."""
    columns = {"name": "var", "module": "labels", "sign": "sign", "membership": "membership"}
    return pd.DataFrame({name: result[key].to_numpy() for name, key in columns.items()})


def by_sample(result: xr.Dataset) -> pd.DataFrame:
    """One row a sample: `name`, then each module's eigengene."""
    table = pd.DataFrame(result["eigengenes"].to_numpy()).add_prefix("module_")
    table.insert(0, "name", result["obs"].to_numpy())
    return table


def summarise(result: xr.Dataset) -> tuple[list[str], list[Section]]:
    """The findings and sections for the result of `dc.modules`."""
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
    return [finding], [Section("Modules", note, table.reset_index())]
