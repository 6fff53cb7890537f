"""The folds that are finished, and their checkpoint."""

from pathlib import Path
from typing import Any

import pandas as pd

from daskcorr.errors import InputError
from daskcorr.nn.scores import KEYS, SCORES
from daskcorr.store.checkpoints import Journal

COLUMNS = [*KEYS, *SCORES]
_STORED = ["version", *COLUMNS]


class Ledger:
    """Rows of scores by their trial. `job` is all that they depend on but their model's metric.

    `versions` tells the metrics of one name apart, so that a changed one is run again.
    """

    def __init__(
        self, path: Path | None, job: str, versions: dict[str, str], finished: Any
    ) -> None:
        self._versions, self._is_kept = versions, path is not None
        self.journal = Journal(path, job, what="cross-validation")
        saved = (self.journal.arrays.get(name, ()) for name in _STORED)
        self._rows = {row[:4]: row for row in zip(*saved, strict=True)}
        if finished is not None:
            if not isinstance(finished, pd.DataFrame) or not set(COLUMNS) <= set(finished):
                raise InputError(f"finished must be a table with the columns {', '.join(COLUMNS)}")
            for row in finished[COLUMNS].itertuples(index=False):
                self._keep(tuple(row))

    def _key(self, trial: tuple[Any, ...]) -> tuple[Any, ...]:
        return self._versions.get(trial[0], ""), *trial[:3]

    def _keep(self, row: tuple[Any, ...]) -> None:
        self._rows[self._key(row)] = self._key(row)[0], *row

    def __contains__(self, trial: tuple[Any, ...]) -> bool:
        return self._key(trial) in self._rows

    def table(self, trials: list[Any]) -> pd.DataFrame:
        """The scores of these trials."""
        return pd.DataFrame([self._rows[self._key(trial)][1:] for trial in trials], columns=COLUMNS)

    def add(self, row: tuple[Any, ...]) -> None:
        """Log a finished trial."""
        self._keep(row)
        if self._is_kept:
            frame = pd.DataFrame(self._rows.values(), columns=_STORED)
            self.journal.note({name: frame[name].to_numpy() for name in _STORED})
