"""What a cross-validation and the trained model found, in words and tables."""

import pandas as pd
import xarray as xr

from daskcorr.nn.scores import CONTROLS, compare_models
from daskcorr.report.page import Section

_TOP_GENES = 10


def best_metric(scores: pd.DataFrame) -> str:
    """The layout of the highest mean accuracy."""
    return str(scores.groupby("model", sort=False)["accuracy"].mean().drop(list(CONTROLS)).idxmax())


def by_gene(saliency: xr.Dataset) -> pd.DataFrame:
    """A saliency map as a table, with each class's genes from the most salient down."""
    table = (
        saliency[["saliency", "direction"]].to_dataframe(["label", "var"]).dropna().reset_index()
    )
    table = table.sort_values(["label", "saliency"], ascending=[True, False], kind="stable")
    return table.rename(columns={"label": "class", "var": "name"})


def summarise(
    scores: pd.DataFrame | None, metric: str, genes: pd.DataFrame
) -> tuple[list[str], list[Section]]:
    """The findings and sections for the scores of `cross_validate` and the table of `by_gene`."""
    findings, sections = ([], []) if scores is None else _of_scores(scores)
    findings.append(f"The saved model was trained on all samples, laid out by {metric}.")
    top = genes.groupby("class").head(_TOP_GENES)
    named = top["name"].astype(str) + top["direction"].map(
        lambda slope: " ↑" if slope > 0 else " ↓"
    )
    note = (
        "The genes that move the saved model's answer most, for the samples that it puts in each "
        "class; more of a gene marked ↑ favours the class. They describe the model, not causes."
    )
    listing = named.groupby(top["class"]).agg(", ".join).reset_index(name="genes")
    return findings, [*sections, Section("Salient genes", note, listing)]


def _of_scores(scores: pd.DataFrame) -> tuple[list[str], list[Section]]:
    by_model = scores.drop(columns=["repeat", "fold"]).groupby("model", sort=False)
    tests, best = compare_models(scores).set_index("model"), best_metric(scores)
    accuracy, p = tests["mean"], tests.loc[best, "p_linear"]
    if round(accuracy[best], 3) <= round(accuracy["linear"], 3):
        verdict = "Images did not beat the linear model on this data."
    elif p < 0.05:
        verdict = f"Images are ahead of the linear model (p = {p:.2g})."
    else:
        verdict = "Images are ahead of the linear model, but by no more than chance could give."
    findings = [
        f"The best layout, by {best}, has a mean accuracy of {accuracy[best]:.3f}. The linear "
        f"model has {accuracy['linear']:.3f}, and a shuffled layout {accuracy['shuffled']:.3f}.",
        verdict,
    ]
    if len(tests) > len(CONTROLS) + 1:
        findings.append(
            "The best of several layouts scores a little higher than it would on new data."
        )
    if scores.attrs["layout"] == "once":
        findings.append(
            "Features were chosen and laid out once, on all samples without their labels."
        )
    table = by_model.mean().map("{:.3f}".format)
    if (folds := len(scores) // len(tests)) > 1:
        table += by_model.std().map(" ± {:.3f}".format)
    note = (
        f"Mean ± standard deviation over {folds} test fold{'s' * (folds > 1)}. The controls are "
        "a standardised logistic regression (linear) and the network on a random layout (shuffled)."
    )
    gaps = tests.drop(index=list(CONTROLS))
    against = {
        f"against {control}": gaps[f"gain_{control}"].map("{:+.3f}".format)
        + gaps[f"p_{control}"].map(lambda p: "" if pd.isna(p) else f" (p = {p:.2g})")
        for control in CONTROLS
    }
    method = (
        "The gain in accuracy on the same folds. p is from the corrected resampled t-test, which "
        "allows for the overlap of the training folds; it is not corrected for the number of "
        "layouts."
    )
    return findings, [
        Section("Scores", note, table.reset_index()),
        Section("Against the controls", method, pd.DataFrame(against).reset_index()),
    ]
