"""How often a metric beats the first one, and whether chance could explain that."""

import numpy as np
import pandas as pd
import scipy

from daskcorr.errors import InputError
from daskcorr.types import Array

_EXACT_UP_TO = 100
# +1 where higher is better.
SCORES = {
    "ari": 1,
    "jaccard": 1,
    "dissolved": -1,
    "upsilon": 1,
    "pac": -1,
    "nodes_dissolved": -1,
    "go": 1,
}


def paired(gains: Array) -> dict[str, float]:
    """`wins`, `losses` and the two-sided Wilcoxon signed-rank `p`. Ties and NaN are left out."""
    gains = np.round(np.asarray(gains, float), 12)
    gains = gains[np.abs(gains) > 0]
    p = _signed_rank_p(gains) if len(gains) else np.nan
    return {"wins": int((gains > 0).sum()), "losses": int((gains < 0).sum()), "p": p}


def _signed_rank_p(gains: Array) -> float:
    """Exact for short lists also when ranks tie, where SciPy is slow or approximate."""
    if len(gains) > _EXACT_UP_TO:
        return float(scipy.stats.wilcoxon(gains).pvalue)
    ranks, chances = (2 * scipy.stats.rankdata(np.abs(gains))).astype(int), np.ones(1)
    for rank in ranks:
        chances = (np.pad(chances, (0, rank)) + np.pad(chances, (rank, 0))) / 2
    lesser = min(ranks[gains > 0].sum(), ranks[gains < 0].sum())
    return min(2 * float(chances[: lesser + 1].sum()), 1.0)


def win_counts(table: pd.DataFrame, *, against: str | None = None) -> pd.DataFrame:
    """On how many data sets of a `dc.compare` table each metric does better and worse.

    Args:
        table: The result of `dc.compare`, or some of its rows.
        against: The metric to beat; by default the first. Gene Ontology terms were only counted
            against the first.

    Returns:
        A row for each `method`, `metric` and `score`: `against`, `wins`, `losses`, and `p` from
        the two-sided Wilcoxon signed-rank test over the data sets.

    Examples:
        >>> import pandas as pd
        >>> import daskcorr as dc
        >>> rows = {"dataset": "a", "method": "pam", "metric": ["old", "new"], "ari": [0.5, 0.7]}
        >>> dc.win_counts(pd.DataFrame(rows)).wins.tolist()
        [1]
    """
    if not isinstance(table, pd.DataFrame) or not {"dataset", "method", "metric"} <= set(table):
        raise InputError("win_counts takes the result of dc.compare")
    against = table["metric"].iloc[0] if against is None else against
    if against not in set(table["metric"]):
        raise InputError(f"the table has no metric {against!r}")
    rows = []
    for method, of_method in table.groupby("method", sort=False):
        theirs = of_method[of_method["metric"] == against].set_index("dataset")
        for metric, ours in of_method.set_index("dataset").groupby("metric", sort=False):
            gains = {s: sign * (ours[s] - theirs[s]) for s, sign in SCORES.items() if s in ours}
            if "go_terms_won" in ours and (ours["against"] == against).all():
                won, lost = ours["go_terms_won"], ours["go_terms_lost"]
                gains["go"] = (won - lost) / (won + lost).clip(lower=1)
            names = {"method": method, "metric": metric, "against": against}
            rows += [
                {**names, "score": score, **paired(gain)}
                for score, gain in gains.items()
                if metric != against and gain.notna().any()
            ]
    return pd.DataFrame(
        rows, columns=["method", "metric", "against", "score", "wins", "losses", "p"]
    )
