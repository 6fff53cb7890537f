import dask
import numpy as np
import pandas as pd
import pytest
import torch
from scipy import stats
from sklearn import model_selection
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from torch.nn.utils import prune

import daskcorr as dc
from daskcorr.nn import folds, images, linear, splits
from daskcorr.nn.network import flat_weights
from tests.containers import frame

QUICK = {"n_splits": 3, "n_repeats": 1, "max_epochs": 12}


def classes(rng, n=90, kinds=2, shift=2.0):
    labels = np.arange(n) % kinds
    values = rng.normal(size=(n, 25)) + shift * (np.arange(25) % kinds == labels[:, None])
    return frame(values).assign(kind=[f"k{label}" for label in labels])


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


def test_noise_gives_chance_with_variable_genes_fitted_in_each_fold(rng, monkeypatch):
    data, fitted, fit = frame(rng.poisson(2, (121, 500))), [], dc.Preprocessor.fit_table
    data.iloc[0] = 0
    monkeypatch.setattr(
        dc.Preprocessor, "fit_table", lambda s, t: fitted.append(t.shape[0]) or fit(s, t)
    )
    steps = dc.Preprocessor.preset(n_top_genes=16, n_pcs=None)
    scores = dc.nn.cross_validate(data, label=np.arange(121) % 2, preprocessor=steps, **QUICK)
    assert scores.groupby("model")["accuracy"].mean().between(0.35, 0.65).all()
    assert fitted == [120 - 120 // QUICK["n_splits"]] * len(scores)


def test_raw_data_gets_the_frozen_steps_in_each_batch(tmp_path):
    counts, steps = dc.datasets.counts(90, 60, n_types=2), dc.Preprocessor.preset(n_pcs=9)
    ready = steps.fit_transform(counts)
    counts[:, ::-1].copy().write_zarr(tmp_path / "raw.zarr")
    dc.save(dc.IGTD().fit(ready), tmp_path / "igtd.zarr")
    igtd, bare = dc.load(tmp_path / "igtd.zarr"), dc.IGTD().fit(ready.to_df())
    with dask.config.set({"daskcorr.memory": "150kB"}):  # so that it is streamed
        loaders = [
            dc.nn.loader(tmp_path / "raw.zarr", igtd, shuffle=False, num_workers=1),
            dc.nn.loader(tmp_path / "raw.zarr", bare, shuffle=False, preprocessor=steps),
        ]
    expected = igtd.transform(ready)
    for loader in loaders:
        with dask.config.set(scheduler=lambda *_, **__: pytest.fail("Dask was used")):
            np.testing.assert_allclose(torch.cat(list(loader)), expected, atol=1e-5)
    model = dc.nn.IGTDClassifier(max_epochs=2).fit(ready, "label")
    np.testing.assert_allclose(model.predict_proba(counts), model.predict_proba(ready), atol=1e-4)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"label": ["a"] * 90}, "two classes are needed"),
        ({"label": ["a"] * 88 + ["b"] * 2}, "fewer samples of 'b'"),
        ({"label": ["a", "b"] * 44 + ["a", None]}, "missing for 's89'"),
        ({"label": ["a", "b"] * 44 + [" ", "a"]}, "missing for 's88'"),
        ({"label": np.linspace(0, 1, 90)}, "measurements"),
        ({"label": "kind", "groups": [0, 1] * 45}, "there are 2"),
        ({"label": "kind", "groups": [0, 1, 0, 2, 0, 3] * 15}, "'k0' are in one group"),
        ({"label": "kind", "layout": "twice"}, "fold, once"),
        ({"label": "type"}, "no column 'type'.*'kind'"),
        ({"label": "kind", "positive": "k9"}, "classes are 'k0', 'k1'"),
        ({"label": "kind", "device": "cuda:99"}, "not available"),
        ({"label": "kind", "colour": 1}, "option of IGTD"),
    ],
)
def test_bad_input(options, message, rng):
    with pytest.raises(ValueError, match=message):
        dc.nn.cross_validate(classes(rng), **QUICK, **options)


def test_the_network_is_its_layers_and_takes_torchs_tools():
    network, batch = dc.nn.CNN((8, 8), 3).eval(), torch.linspace(0, 1, 256).reshape(4, 1, 8, 8)
    before = network(batch)
    network[3] = torch.nn.Tanh()
    assert torch.equal(network(batch), torch.nn.Sequential(*network)(batch))
    assert not torch.allclose(network(batch), before)
    prune.l1_unstructured(network[4], "weight", 1.0)
    assert torch.allclose(network(batch), network(1 - batch))  # nothing gets through


def test_hidden_units_stay_alive_and_one_row_can_be_a_batch():
    model = dc.nn.IGTDClassifier(max_epochs=3).fit(
        counts := dc.datasets.counts(600, 900, depth=100), "label"
    )
    network, batch = model.network_, torch.from_numpy(model.igtd_.transform(counts))
    hidden = torch.nn.Sequential(*list(network)[:-1])(batch)
    assert (hidden > 0).any(dim=0).all()
    assert network.train()(batch[:1]).shape == (1, 6)


def test_nothing_fitted_sees_the_test_fold(monkeypatch, rng):
    data, trained, fit = classes(rng), [], folds.Training.fit

    def spy(training, network, *more):
        fit(training, network, *more)
        trained.append(flat_weights(network))

    monkeypatch.setattr(folds.Training, "fit", spy)
    splitter = model_selection.RepeatedStratifiedKFold(n_splits=3, n_repeats=1, random_state=0)
    spoilt, test = data.copy(), next(splitter.split(data, data["kind"]))[1]
    spoilt.iloc[test, :25] = rng.normal(size=(len(test), 25)) * np.arange(1, 26)
    options = {"n_features": 9, "max_folds": 1, "preprocessor": dc.Preprocessor(n_pcs=12), **QUICK}
    with dask.config.set(scheduler="sync"):
        for table in (data, spoilt):
            dc.nn.cross_validate(table, label="kind", **options)
    np.testing.assert_array_equal(*np.split(np.array(trained), 2))


def test_groups_keep_donors_from_giving_their_labels_away(rng):
    donors = np.arange(240) // 8
    values = 3 * rng.normal(size=(30, 64))[donors] + rng.normal(size=(240, 64))
    data = frame(values).assign(kind=donors % 2, donor=donors)
    mixed = dc.nn.cross_validate(data.drop(columns="donor"), label="kind", **QUICK)
    apart = dc.nn.cross_validate(data, label="kind", groups="donor", **QUICK)
    assert mixed.groupby("model")["accuracy"].mean().min() > 0.85
    assert apart.groupby("model")["accuracy"].mean().max() < 0.75
    numbers = splits.fold_numbers(np.arange(2), donors % 2, donors, 5, 2, 0)
    assert (np.ptp(numbers.reshape(2, 30, 8), axis=2) == 0).all()
    assert not np.array_equal(*numbers)
    learned, watched = splits.for_early_stopping(donors % 2, donors, rng)
    assert len(watched) == 48
    assert not {*donors[learned]} & {*donors[watched]}


def test_finished_folds_outlive_an_interruption(monkeypatch, tmp_path, rng):
    data, run, done = classes(rng, shift=0.5), folds.Study.run, []
    options = {**QUICK, "label": "kind", "max_epochs": 2, "layout": "once"}
    expected = dc.nn.cross_validate(data, **{**options, "n_repeats": 2})

    def counted(study, trial):
        done.append(trial)
        if len(done) == 5:
            raise KeyboardInterrupt
        return run(study, trial)

    monkeypatch.setattr(folds.Study, "run", counted)
    options["checkpoint"] = tmp_path / "folds.zarr"
    with dask.config.set(scheduler="sync"), pytest.raises(KeyboardInterrupt):
        dc.nn.cross_validate(data, **options)
    found = dc.nn.cross_validate(data, **{**options, "n_repeats": 2})
    pd.testing.assert_frame_equal(found, expected, check_exact=True)
    assert len(done) == 18 + 1
    with pytest.raises(ValueError, match="not a checkpoint of this cross-validation"):
        dc.nn.cross_validate(data, **options, n_features=9)
    found = dc.nn.cross_validate(data, **{**options, "checkpoint": None}, finished=expected[1:])
    assert found.iloc[0].equals(expected.iloc[0])
    assert len(done) == 18 + 2


def test_an_atlas_on_disk_gives_the_scores_it_gives_in_memory(scheduler, monkeypatch, tmp_path):
    counts = dc.datasets.counts(1_500, 200, n_types=3, depth=150)
    counts.write_zarr(tmp_path / "x.zarr")
    steps = dc.Preprocessor(target_sum=100, log1p=True)
    options = {**QUICK, "label": "label", "max_epochs": 1, "max_folds": 1, "preprocessor": steps}
    expected = dc.nn.cross_validate(counts, **options)
    monkeypatch.setattr(images, "staged", lambda table, load: table)
    pd.testing.assert_frame_equal(dc.nn.cross_validate(tmp_path / "x.zarr", **options), expected)


def test_the_streamed_linear_control_is_as_good(monkeypatch, rng):
    data = classes(rng, 1_500, 3, 0.6)
    data.iloc[:, :25] *= np.geomspace(0.01, 100, 25)
    options = {**QUICK, "label": "kind", "metrics": [], "max_folds": 1, "max_epochs": 6}
    solved = dc.nn.cross_validate(data, **options)["accuracy"].iloc[-1]
    monkeypatch.setattr(linear, "SOLVED_UP_TO", 0)
    assert dc.nn.cross_validate(data, **options)["accuracy"].iloc[-1] == pytest.approx(
        solved, abs=0.03
    )


def test_the_paired_test_widens_the_plain_one_for_overlapping_folds(rng):
    accuracy = rng.normal([[0.8], [0.77], [0.8]], 0.05, (3, 50))
    accuracy[2] = accuracy[0]
    keys = pd.MultiIndex.from_product([["a", "linear", "shuffled"], range(10), range(5)])
    scores = keys.to_frame(index=False, name=["model", "repeat", "fold"])
    found = dc.nn.compare_models(
        scores.assign(accuracy=accuracy.ravel()).sample(frac=1, random_state=0)
    )
    found = found.set_index("model").loc["a"]
    t = stats.ttest_rel(accuracy[0], accuracy[1]).statistic / np.sqrt(1 + 50 / 4)
    assert found["p_linear"] == pytest.approx(2 * stats.t.sf(abs(t), 49))
    assert found["gain_linear"] == pytest.approx(np.mean(accuracy[0] - accuracy[1]))
    assert found["p_shuffled"] == 1


@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
def test_training_on_a_gpu(scheduler, rng):
    scores = dc.nn.cross_validate(classes(rng), label="kind", device="cuda", **QUICK)
    assert scores["accuracy"].mean() > 0.9


@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
@pytest.mark.parametrize("kinds", [2, 3])
def test_a_model_from_a_gpu_runs_on_the_processor(kinds, rng, tmp_path):
    data = classes(rng, kinds=kinds)
    model = dc.nn.IGTDClassifier(max_epochs=12, device="cuda").fit(data, label="kind")
    assert model.score(data, "kind") > 0.9
    dc.save(model, tmp_path / "model.zarr")
    loaded, values = dc.load(tmp_path / "model.zarr"), data.drop(columns="kind")
    assert loaded.device == "cpu"
    np.testing.assert_allclose(loaded.predict_proba(values), model.predict_proba(values), atol=2e-3)
    ours, theirs = (one.saliency(values)["saliency"] for one in (model, loaded))
    np.testing.assert_allclose(ours, theirs, atol=0.05 * float(theirs.max()))
