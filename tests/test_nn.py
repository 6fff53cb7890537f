import numpy as np
import pandas as pd
import pytest
import torch
from sklearn import model_selection
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import daskcorr as dc
from tests.containers import CONTAINERS, frame

QUICK = {"n_splits": 3, "n_repeats": 1, "max_epochs": 12}


def classes(rng, n=90, kinds=2, shift=2.0):
    labels = np.arange(n) % kinds
    values = rng.normal(size=(n, 25)) + shift * (np.arange(25) % kinds == labels[:, None])
    return frame(values).assign(kind=[f"k{label}" for label in labels])


@pytest.mark.filterwarnings("ignore:This DataLoader will create")
@pytest.mark.parametrize("workers", [0, 3])
@pytest.mark.parametrize("container", ["numpy", "h5ad", "zarr_csr"])
def test_each_cell_comes_once_an_epoch_in_a_new_order(workers, container, tmp_path, rng):
    values = rng.random((10, 6))
    data = CONTAINERS[container](values, tmp_path)
    igtd, options = dc.IGTD().fit(data), {"label": np.arange(10) * 3, "batch_size": 3}
    expected, orders = igtd.transform(values), []
    batches = dc.nn.loader(data, igtd, num_workers=workers, **options)
    for loader in (batches, batches, dc.nn.loader(data, igtd, num_workers=workers, **options)):
        images, codes = map(torch.cat, zip(*loader, strict=True))
        assert codes.dtype == torch.int64
        assert sorted(codes.tolist()) == list(range(10))
        assert np.array_equal(images, expected[codes])
        orders.append(codes.tolist())
    assert orders[0] == orders[2] != orders[1]


def test_unshuffled_and_unlabelled(rng):
    values = rng.random((10, 6))
    igtd = dc.IGTD().fit(values)
    batches = dc.nn.loader(values, igtd, batch_size=4, shuffle=False)
    assert len(batches) == 3
    assert np.array_equal(torch.cat(list(batches)), igtd.transform(values))


@pytest.mark.parametrize("kinds", [2, 3])
def test_networks_learn_and_the_linear_control_is_scikit_learns(kinds, rng):
    data = classes(rng, kinds=kinds, shift=1.2)
    scores = dc.nn.cross_validate(data, label="kind", metrics=["euclidean", "correlation"], **QUICK)
    assert scores["model"].unique().tolist() == ["euclidean", "correlation", "shuffled", "linear"]
    assert scores.groupby("model")["auc"].mean().min() > 0.85
    names = {
        "accuracy": "accuracy",
        "precision": "precision_macro",
        "recall": "recall_macro",
        "f1": "f1_macro",
        "auc": "roc_auc_ovr",
    }
    expected = model_selection.cross_validate(
        make_pipeline(StandardScaler(), LogisticRegression()),
        data.drop(columns="kind"),
        data["kind"],
        cv=model_selection.RepeatedStratifiedKFold(n_splits=3, n_repeats=1, random_state=0),
        scoring=names,
    )
    for name in names:
        np.testing.assert_allclose(
            scores.query("model == 'linear'")[name], expected[f"test_{name}"]
        )


def test_one_answer_everywhere_and_global_state_untouched(everywhere, rng):
    data, state, threads = classes(rng, shift=0.5), torch.get_rng_state(), torch.get_num_threads()
    options = {**QUICK, "max_epochs": 3, "preprocessor": dc.Preprocessor(scale=True, n_pcs=9)}
    first, *others = everywhere(lambda: dc.nn.cross_validate(data, label="kind", **options))
    for other in others:
        pd.testing.assert_frame_equal(other, first, check_exact=True)
    assert torch.equal(torch.get_rng_state(), state)
    assert torch.get_num_threads() == threads


def test_noise_gives_chance_even_when_the_label_is_a_column_of_numbers(rng):
    data = frame(rng.normal(size=(120, 500))).assign(y=np.arange(120) % 2 * 10)
    scores = dc.nn.cross_validate(data, label="y", n_features=16, positive=10, **QUICK)
    assert scores.groupby("model")["accuracy"].mean().between(0.35, 0.65).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"label": ["a"] * 90}, "two classes are needed"),
        ({"label": ["a"] * 88 + ["b"] * 2}, "fewer samples of 'b'"),
        ({"label": ["a", "b"] * 44 + ["a", None]}, "missing for 's89'"),
        ({"label": "type"}, "no column 'type'.*'kind'"),
        ({"label": "kind", "positive": "k9"}, "classes are 'k0', 'k1'"),
        ({"label": "kind", "device": "cuda:99"}, "not available"),
        ({"label": "kind", "colour": 1}, "option of IGTD"),
    ],
)
def test_bad_input(options, message, rng):
    with pytest.raises(ValueError, match=message):
        dc.nn.cross_validate(classes(rng), **QUICK, **options)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
def test_training_on_a_gpu(rng):
    scores = dc.nn.cross_validate(classes(rng), label="kind", device="cuda", **QUICK)
    assert scores["accuracy"].mean() > 0.9
