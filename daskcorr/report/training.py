"""What a cross-validation and the trained model found, in words, figures and tables."""

import copy
from functools import partial
from typing import Any

import pandas as pd
import xarray as xr

from daskcorr import plot
from daskcorr.nn.scores import CONTROLS, compare_models
from daskcorr.report import methods
from daskcorr.report.page import Picture, Section, Summary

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
    scores: pd.DataFrame | None, model: Any, saliency: xr.Dataset, tables: Any, labels: Any
) -> Summary:
    """The report on the scores of `cross_validate`, and on the model trained on `tables`."""
    findings, sections = ([], []) if scores is None else _of_scores(scores)
    findings.append(f"The saved model was trained on all samples, laid out by {model.metric}.")
    genes, rows = by_gene(saliency), min(len(model.classes_), 12)
    top = genes.groupby("class").head(_TOP_GENES)
    named = top["name"].astype(str) + (top["direction"] > 0).map({True: " ↑", False: " ↓"})
    note = (
        "The genes that move the saved model's answer most, for the samples that it puts in each "
        "class; more of a gene marked ↑ favours the class. They describe the model, not causes."
    )
    listing = named.groupby(top["class"]).agg(", ".join).reset_index(name="genes")
    caption = "The most salient genes of each class; to the right, more of one favours it."
    salient = Picture(partial(plot.saliency, saliency), 8.5, 2.6 * -(-rows // 3), caption)
    igtd = copy.copy(model.igtd_)
    igtd.preprocessor_ = model.preprocessor_
    means, matched = partial(plot.images, igtd, tables, labels), partial(plot.ranks, igtd, tables)
    layout = [
        Picture(means, 8, 0.8 + 2.2 * -(-rows // 4), "The mean image of each class."),
        Picture(matched, 7.5, 3.7, "The layout tries to make the left matrix like the right."),
        Picture(partial(plot.convergence, igtd), 5.5, 3, "The layout's error during the search."),
    ]
    sections += [
        Section("Salient genes", note, listing, [salient]),
        Section("Images", "", None, layout),
    ]
    return Summary(findings, sections, _methods(scores, model))


def summarise_scores(scores: pd.DataFrame) -> Summary:
    """The report on the scores of `cross_validate` alone."""
    return Summary(*_of_scores(scores), methods.paragraph(_tested(scores), record=scores.attrs))


def _methods(scores: pd.DataFrame | None, model: Any) -> str:
    igtd, steps = model.igtd_, model.preprocessor
    record = {"random_state": model.random_state, "preprocessing": steps and steps.options()}
    laid_out = (
        f"{len(igtd.features_):,} features were placed on {igtd.shape_[0]} x {igtd.shape_[1]} "
        f"pixels by the IGTD criterion (Zhu et al. 2021), under the {model.metric} distance. The "
        "images were classified by two blocks of convolution, batch normalisation and max "
        "pooling (Lin and Wu 2026), with early stopping on part of the training data."
    )
    return methods.paragraph(laid_out, "" if scores is None else _tested(scores), record=record)


def _tested(scores: pd.DataFrame) -> str:
    given, when = scores.attrs, "in each training fold"
    folds = scores["fold"].nunique()
    return (
        f"Performance is from stratified {given['n_splits']}-fold cross-validation"
        + f", of which {folds} folds were run" * (folds < given["n_splits"])
        + f", repeated {given['n_repeats']} times" * (given["n_repeats"] > 1)
        + ", with each group of samples kept in one fold" * bool(given["n_groups"])
        + ". Preprocessing, selection and layout were fitted "
        + (when if given["layout"] == "fold" else "once, on all samples without their labels")
        + ". A standardised logistic regression, and the network on a random layout, ran on the "
        "same folds, and were compared by the corrected resampled t-test (Nadeau and Bengio 2003)."
    )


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
    caption = "The accuracy on each test fold. The dashed line is the linear model's mean."
    picture = Picture(partial(plot.cross_validation, scores), 7, 1 + 0.42 * len(tests), caption)
    return findings, [
        Section("Scores", note, table.reset_index(), [picture]),
        Section("Against the controls", method, pd.DataFrame(against).reset_index()),
    ]
