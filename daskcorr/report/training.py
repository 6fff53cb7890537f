"""What a cross-validation found, in words and a table."""

import pandas as pd

from daskcorr.report.page import Section

_CONTROLS = ["linear", "shuffled"]


def summarise(scores: pd.DataFrame) -> tuple[list[str], list[Section]]:
    """The findings and sections for the scores of `dc.nn.cross_validate`."""
    by_model = scores.drop(columns=["repeat", "fold"]).groupby("model", sort=False)
    mean, accuracy = by_model.mean(), by_model["accuracy"].mean()
    best = accuracy.drop(_CONTROLS).idxmax()
    ahead = round(accuracy[best], 3) > round(accuracy["linear"], 3)
    findings = [
        f"The best layout, by {best}, has a mean accuracy of {accuracy[best]:.3f}. The linear "
        f"model has {accuracy['linear']:.3f}, and a shuffled layout {accuracy['shuffled']:.3f}.",
        "Images are ahead of the linear model; weigh the gap against the spread between folds."
        if ahead
        else "Images did not beat the linear model on this data.",
    ]
    table = mean.map("{:.3f}".format) + by_model.std().map(" ± {:.3f}".format)
    note = (
        f"Mean ± standard deviation over {len(scores) // len(mean)} test folds. The controls are "
        "a standardised logistic regression (linear) and the network on a random layout (shuffled)."
    )
    return findings, [Section("Scores", note, table.reset_index())]
