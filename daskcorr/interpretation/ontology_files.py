"""OBO, GAF and GMT files, plain or compressed."""

import io
import re

import pandas as pd

from daskcorr.errors import InputError
from daskcorr.formats import grids
from daskcorr.runtime.locations import located
from daskcorr.types import PathLike

_TAGS = re.compile(
    r"^(\[\w+\]|(?:id|name|namespace|alt_id|is_a|is_obsolete):|relationship: part_of) *(.*)", re.M
)
_GAF_COLUMNS = 15


def _text(path: PathLike) -> str:
    with grids.opened(located(path), "rb") as file:
        return io.TextIOWrapper(file, "utf-8-sig", "replace").read()


def read_obo(path: PathLike) -> tuple[pd.DataFrame, list[tuple[str, str]], dict[str, str]]:
    """The `name` and `namespace` of each live term, links to parents, and other ids' terms.

    The links are those of `is_a` and `part_of` alone.
    """
    records, links, renamed, record = [], [], {}, {"id": ""}
    for tag, value in _TAGS.findall(_text(path)):
        if tag[0] == "[":
            record = {"id": ""}
            records += [record] * (tag == "[Term]")
        elif tag in ("is_a:", "relationship: part_of"):
            links.append((record["id"], value.partition(" ")[0]))
        elif tag == "alt_id:":
            renamed[value.partition(" ")[0]] = record["id"]
        else:
            record[tag[:-1]] = value.strip()
    terms = pd.DataFrame(records, columns=["id", "name", "namespace", "is_obsolete"], dtype=object)
    terms = terms[terms["is_obsolete"] != "true"].drop_duplicates("id").set_index("id")
    if terms.empty:
        raise InputError(f"{path} holds no [Term]; give the ontology in OBO format, such as go.obo")
    return terms[["name", "namespace"]].fillna(""), links, renamed


def read_gaf(path: PathLike) -> pd.DataFrame:
    """Each annotation's `gene` (its id), `symbol`, `synonyms` and `term`, without the NOT rows."""
    rows = []
    for count, line in enumerate(_text(path).split("\n"), 1):
        if line.strip() and line[0] != "!":
            cells = line.split("\t", _GAF_COLUMNS)
            if len(cells) < _GAF_COLUMNS:
                raise InputError(
                    f"line {count} of {path} has {len(cells)} columns, and GAF has at least "
                    f"{_GAF_COLUMNS}; give a whole GAF, or gene sets in a file named .gmt"
                )
            if "NOT" not in cells[3].upper().split("|"):
                rows.append((cells[1], cells[2], cells[10], cells[4]))
    return pd.DataFrame(rows, columns=["gene", "symbol", "synonyms", "term"], dtype=object)


def read_gmt(path: PathLike) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The `gene` and `term` of each membership, and each term's `name`."""
    rows, names = [], dict[str, str]()
    for count, line in enumerate(_text(path).split("\n"), 1):
        if not line.strip():
            continue
        cells = [cell.strip().strip('"') for cell in line.split("\t")]
        if len(cells) < 2 or cells[0] in names:
            fault = "repeats a set's name" if cells[0] in names else "has no tabs"
            raise InputError(
                f"line {count} of {path} {fault}; a line of GMT is a set's name, a description "
                "and its genes, separated by tabs"
            )
        is_described = cells[1].lower() not in ("", "na") and "://" not in cells[1]
        names[cells[0]] = cells[1] if is_described else cells[0]
        rows += [(gene, cells[0]) for gene in cells[2:] if gene]
    terms = pd.DataFrame({"name": pd.Series(names, dtype=object), "namespace": ""})
    return pd.DataFrame(rows, columns=["gene", "term"], dtype=object), terms
