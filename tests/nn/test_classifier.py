from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from sklearn.base import clone
from sklearn.model_selection import cross_val_score

import daskcorr as dc
from tests.containers import annotated, frame


def marked(rng, n=240, kinds=3):
    """Gene g{c} alone marks class c."""
    codes = np.arange(n) % kinds
    return frame(rng.normal(size=(n, 30)) + 5 * (np.arange(30) == codes[:, None])), codes


@pytest.mark.parametrize("names", [[7, 3], ["b", "a", "c"], [True, False]])
def test_a_saved_model_predicts_new_data_by_gene_name(names, rng, tmp_path):
    (data, codes), (new, truth) = marked(rng, kinds=len(names)), marked(rng, kinds=len(names))
    steps, names = dc.Preprocessor(scale=True), np.array(names)
    model = dc.nn.IGTDClassifier("correlation", preprocessor=steps, max_epochs=15)
    dc.save(model.fit(data, names[codes]), tmp_path / "model.zarr")
    loaded = dc.load(tmp_path / "model.zarr")
    assert loaded.classes_.tolist() == sorted(names)
    assert repr(loaded) == repr(model)
    assert np.array_equal(loaded.predict_proba(new.iloc[:, ::-1]), model.predict_proba(new))
    np.testing.assert_allclose(loaded.predict_proba(new[:1]), model.predict_proba(new)[:1], 1e-4)
    assert loaded.score(new, names[truth]) == np.mean(loaded.predict(new) == names[truth]) > 0.9
    assert not hasattr(steps, "genes_")


def test_it_works_in_scikit_learns_tools(rng):
    data, codes = marked(rng)
    model = dc.nn.IGTDClassifier(n_features=9, max_epochs=15)
    assert clone(model).get_params() == model.get_params()
    assert cross_val_score(model, data.to_numpy(), codes, cv=2).min() > 0.8
    with pytest.raises(ValueError, match="not fitted"):
        model.predict(data)
    with pytest.raises(ValueError, match="two classes"):
        model.fit(data, np.zeros(240))


@pytest.mark.parametrize("steps", [None, dc.Preprocessor(n_pcs=9)])
def test_saliency_leads_back_to_the_marker_genes(steps, rng):
    data, codes = marked(rng)
    model = dc.nn.IGTDClassifier(preprocessor=steps, max_epochs=15).fit(data, codes)
    found = model.saliency(data.iloc[:, ::-1], max_samples=200)
    assert found["saliency"].idxmax("var").values.tolist() == ["g0", "g1", "g2"]
    assert found["direction"].idxmax("var").values.tolist() == ["g0", "g1", "g2"]
    assert found["n_samples"].sum() == 200
    if steps is None:
        assert np.array_equal(found["image"].values[:, *model.igtd_.pixels_.T], found["saliency"])


def test_a_store_can_name_no_class_but_ours(rng, tmp_path):
    dc.save(dc.nn.IGTDClassifier(max_epochs=1).fit(*marked(rng, 12)), tmp_path / "m.zarr")
    record = tmp_path / "m.zarr/zarr.json"
    record.write_text(record.read_text().replace('"IGTD"', '"save"'))
    with pytest.raises(ValueError, match="holds a save"):
        dc.load(tmp_path / "m.zarr")


def test_train_then_predict(command, rng):
    for name in ("old", "new"):
        table, codes = marked(rng)
        data = annotated(rng.random(table.shape))
        data.layers["good"], data.obs["donor"] = table.to_numpy(), np.arange(240) // 24
        data.obs["kind"] = np.array(["=a", "b", "<c>"])[codes]
        data[:, rng.permutation(30)].copy().write_h5ad(f"{name}.h5ad")
    job = "train old.h5ad --layer good --label kind --groups donor --max-epochs 10 -o out"
    command(f"{job} --n-splits 2 --n-repeats 2 --metric tropical --metric cosine --layout once")
    sizes = pd.read_csv("out/scores.csv").groupby("model").size().to_dict()
    assert sizes == dict.fromkeys(["cosine", "linear", "shuffled", "tropical"], 4)
    report = Path("out/report.html").read_text()
    assert all(words in report for words in ("linear model", "p = ", "&lt;c&gt;", "g1 ↑"))
    assert pd.read_csv("out/saliency.csv").groupby("class")["name"].first()["b"] == "g1"
    said = command("predict new.h5ad --model out --label kind -o guesses").output
    found = pd.read_csv("guesses/predictions.csv")
    accuracy = np.mean(
        found["predicted"] == data.obs["kind"].astype(str).replace("=a", "'=a").to_numpy()
    )
    assert accuracy > 0.9
    assert f"{accuracy:.3f}" in said
    np.testing.assert_allclose(found.filter(like="p_").sum(axis=1), 1)
    command(f"{job} --n-repeats 0 --overwrite")
    assert sorted(path.name for path in Path("out").iterdir()) == [
        ".daskcorr.json",
        "model.zarr",
        "report.html",
        "saliency.csv",
    ]
    table.drop(columns="g7").to_csv("short.csv")
    command("predict short.csv --rows obs --model out/model.zarr -o other", fails="'g7'")
    command("predict new.h5ad --model guesses -o other", fails="not a daskcorr store")


@pytest.mark.parametrize("lazy", [False, True])
def test_images(lazy, scheduler, command, monkeypatch, rng):
    data = annotated(rng.poisson(3, (11, 7)).astype(np.float32))
    data.obs_names = ["../up", "a/b", "a b", *"cdefghij"]
    data.var_names = ["=SUM(A1)", *"tuvwxy"]
    data.write_zarr("x.zarr")
    monkeypatch.setattr("daskcorr.igtd.tensors._CHUNK_VALUES", 10)
    if lazy:
        monkeypatch.setattr("daskcorr.igtd.tensors.staged", lambda table: table)
    command("images x.zarr --channel x.zarr --shape 2 4 --png -o out")
    igtd, images = dc.load("out/igtd.zarr"), dc.load("out/images.zarr")
    assert np.array_equal(images, igtd.transform([data, data]))
    assert images["obs"].values.tolist() == data.obs_names.tolist()
    pixels = pd.read_csv("out/pixels.csv")
    assert np.array_equal(pixels[["row", "column"]], igtd.pixels_)
    assert pixels["name"][0] == "'=SUM(A1)"
    assert len(list(Path("out/png").iterdir())) == 22
    assert np.array_equal(Image.open("out/png/01_a_b.1.png"), np.rint(255 * images[1, 1].values))
    Path("out/png/mine.png").touch()
    command("images x.zarr --log1p -o out", fails="--overwrite")
    command("images x.zarr --log1p -o out --overwrite")
    assert [path.name for path in Path("out/png").iterdir()] == ["mine.png"]
    data[3:, ::-1].copy().write_h5ad("new.h5ad")
    command("images new.h5ad --igtd out -o more")
    assert np.array_equal(dc.load("more/images.zarr"), dc.load("out/images.zarr")[3:])
    Path("more/images.zarr/images/c/1/0/0/0").unlink()
    with pytest.raises(ValueError, match="lacks some chunks"):
        dc.load("more/images.zarr")
