"""`dc.gene_sets`: which genes have which terms, and the names that each gene goes by."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

from daskcorr.errors import InputError, listed
from daskcorr.interpretation import ontology_files
from daskcorr.types import Array, PathLike


@dataclass(frozen=True, repr=False)
class GeneSets:
    """`members` flags the `terms` of each gene. `aliases` map names to genes, the surest first."""

    members: sparse.csr_array
    terms: pd.DataFrame
    aliases: list[pd.Series]

    def __repr__(self) -> str:
        return f"<GeneSets: {self.members.shape[1]:,} terms of {self.members.shape[0]:,} genes>"

    def rows_of(self, names: pd.Index) -> Array:
        """Each name's gene, or -1. Letter case counts only where it tells genes apart."""
        found = np.full(len(names), -1)
        for fold in (str, str.casefold):
            wanted = pd.Index([fold(str(name).strip()) for name in names])
            for aliases in self.aliases:
                pairs = pd.DataFrame({"name": aliases.index.map(fold), "gene": aliases.to_numpy()})
                sure = pairs.drop_duplicates().drop_duplicates("name", keep=False).set_index("name")
                found = np.where(found < 0, sure["gene"].reindex(wanted, fill_value=-1), found)
        return found


def gene_sets(annotations: PathLike, ontology: PathLike | None = None) -> GeneSets:
    r"""Read a GAF with its OBO ontology, or a GMT file, once for many calls of `dc.enrich`.

    A GAF's `NOT` rows and obsolete terms are dropped, and alternative ids resolved. A gene also has
    every term above its own, along `is_a` and `part_of`.

    Args:
        annotations: A GAF file, or a GMT file whose name has `.gmt`. Either may be compressed.
        ontology: The OBO file that a GAF needs.

    Returns:
        The sets, to give to `dc.enrich` as its `annotations`.

    Examples:
        >>> import tempfile
        >>> import daskcorr as dc
        >>> with tempfile.NamedTemporaryFile("w", suffix=".gmt") as file:
        ...     print("early", "Early genes", *"ABCD", sep="\t", file=file)
        ...     print("late", "Late genes", *"EFGH", sep="\t", file=file, flush=True)
        ...     sets = dc.gene_sets(file.name)
        >>> sets
        <GeneSets: 2 terms of 8 genes>
    """
    if ".gmt" in Path(str(annotations).lower()).suffixes:
        if ontology is not None:
            raise InputError("GMT gene sets are whole as they are; leave the ontology out")
        (rows, terms), links = ontology_files.read_gmt(annotations), list[tuple[str, str]]()
    elif ontology is None:
        raise InputError("a GAF needs its ontology (--ontology go.obo); name gene sets .gmt")
    else:
        rows = ontology_files.read_gaf(annotations)
        terms, links, renamed = ontology_files.read_obo(ontology)
        is_live = rows["term"].isin(terms.index)
        rows["term"] = rows["term"].where(is_live, rows["term"].map(renamed).fillna(rows["term"]))
    if not len(rows):
        raise InputError(f"{annotations} names no gene")
    columns = terms.index.get_indexer(rows["term"])
    if (columns < 0).mean() > 0.5:
        raise InputError(
            f"{annotations} does not fit the ontology, which lacks most of its terms, "
            f"such as {listed(rows['term'][columns < 0].unique(), 2)}"
        )
    rows = rows[columns >= 0].assign(row=lambda kept: pd.factorize(kept["gene"])[0])
    members = _flags(rows["row"], columns[columns >= 0], (rows["row"].max() + 1, len(terms)))
    if links:
        ends = terms.index.get_indexer(np.array(links, object).ravel()).reshape(-1, 2)
        children, parents = ends[(ends >= 0).all(axis=1)].T
        members = _with_ancestors(members, _flags(children, parents, (len(terms), len(terms))))
    return GeneSets(members, terms, _aliases(rows))


def _flags(rows: Array, columns: Array, shape: tuple[int, int]) -> sparse.csr_array:
    return sparse.csr_array((np.ones(len(rows), bool), (rows, columns)), shape)


def _with_ancestors(members: sparse.csr_array, parents: sparse.csr_array) -> sparse.csr_array:
    new = members
    while new.nnz:
        new = (new @ parents) > members
        members = members + new
    return members


def _aliases(rows: pd.DataFrame) -> list[pd.Series]:
    """Ids; then symbols, first synonyms, which are systematic names in some files, and the rest."""
    genes = rows.drop(columns="term").drop_duplicates().set_index("row")
    names = [genes["gene"]]
    if "symbol" in genes:
        synonyms = genes["synonyms"].str.split("|")
        names += [genes["symbol"], synonyms.str[0], synonyms.explode()]
    return [pd.Series(each.index, each.to_numpy()).drop("", errors="ignore") for each in names]
