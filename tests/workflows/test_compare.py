import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.metrics import adjusted_rand_score

import daskcorr as dc
from daskcorr.workflows import comparison_trials

METRICS = ["abs_pearson", "euclidean", "sqrt_abs_pearson:alpha=2"]
OPTIONS = {"metrics": METRICS[:2], "label": "label", "n_boot": 6}


def sets(count):
    return {
        f"s{i}": dc.datasets.cells(40, n_dims=6, n_types=3, random_state=i) for i in range(count)
    }


def matrix_of(data, metric, **options):
    name, _, option = metric.partition(":")
    return dc.distances(data, metric=name, **({"alpha": 2} if option else {}), **options)


def test_each_row_is_what_the_single_functions_give():
    data = sets(2)
    table = dc.compare(data, metrics=METRICS, methods=["pam", "average"], label="label", n_boot=8)
    assert len(table) == 12
    for row in table.itertuples():
        known = data[row.dataset].obs["label"]
        matrix = matrix_of(data[row.dataset], row.metric)
        scores = dc.stability(matrix, known.nunique(), method=row.method, n_boot=8)
        expected = scores.jaccard.mean(), scores.dissolved.sum(), scores.upsilon, scores.pac
        np.testing.assert_allclose((row.jaccard, row.dissolved, row.upsilon, row.pac), expected)
        assert row.ari == pytest.approx(adjusted_rand_score(known, scores.labels))


def test_wins_and_tests_over_data_sets():
    table = dc.compare(sets(7), **OPTIONS)
    for score, sign in (("ari", 1), ("pac", -1)):
        theirs, ours = table.pivot(index="dataset", columns="metric", values=score).to_numpy().T
        gains, row = sign * (ours - theirs).round(12), table.iloc[1]
        assert row[f"{score}_wins"] == (gains > 0).sum()
        assert row[f"{score}_losses"] == (gains < 0).sum()
        assert row[f"{score}_p"] == pytest.approx(stats.wilcoxon(gains[gains != 0]).pvalue)
    back = dc.win_counts(table, against="euclidean").set_index("score")
    assert back.loc["ari", "losses"] == table["ari_wins"][1]


def test_repeats_share_their_draws_even_where_one_metric_loses_a_profile(monkeypatch, rng):
    data, seen, outcomes = sets(1)["s0"], [], comparison_trials.outcomes
    data.X[:] = rng.normal(size=data.shape)
    data.X[3] = 1

    def spy(source, outcome, draws, checkpoint):
        seen.append(outcomes(source, outcome, draws, checkpoint))
        return seen[-1]

    monkeypatch.setattr(comparison_trials, "outcomes", spy)
    with pytest.warns(UserWarning, match="constant"):
        table = dc.compare(data, methods="average", n_repeats=5, nodes=True, **OPTIONS)
    assert seen[0].shape == (30, 1, 39)
    assert np.array_equal(seen[0] >= 0, seen[1] >= 0)
    assert 0 < table["upsilon_repeats_won"][1] + table["upsilon_repeats_lost"][1] <= 5
    assert table["nodes_dissolved"].between(0, 37).all()


def test_genes_are_compared_by_their_terms(tmp_path):
    data = dc.datasets.cells(90, n_dims=8, n_types=3).T
    groups = data.var.groupby("label", observed=True).groups
    (tmp_path / "t.gmt").write_text("\n".join("\t".join([k, "", *v]) for k, v in groups.items()))
    terms = dc.gene_sets(tmp_path / "t.gmt")
    table = dc.compare(data, metrics=METRICS[:2], axis="var", k=3, n_boot=0, annotations=terms)
    fits = [dc.pam(matrix_of(data, metric, axis="var"), 3) for metric in METRICS[1::-1]]
    expected = dc.compare_enrichment(*(dc.enrich(fit, annotations=terms) for fit in fits))
    assert table.loc[1, ["go_terms_won", "go_terms_lost"]].tolist() == expected[1:3].tolist()
    assert table.loc[1, "go_wins"] == (expected["wins"] > expected["losses"])


def test_one_answer_everywhere(everywhere):
    first, *others = everywhere(lambda: dc.compare(sets(1), **OPTIONS))
    assert all(first.equals(other) for other in others)


def test_finished_data_sets_are_kept(tmp_path, monkeypatch):
    data, ran, rows = sets(3), [], comparison_trials.Protocol.rows
    expected = dc.compare(data, **OPTIONS)
    dc.compare({"s1": data["s1"]}, checkpoint=tmp_path / "kept", **OPTIONS)
    monkeypatch.setattr(
        comparison_trials.Protocol, "rows", lambda *args: ran.append(1) or rows(*args)
    )
    pd.testing.assert_frame_equal(
        dc.compare(data, checkpoint=tmp_path / "kept", **OPTIONS), expected
    )
    assert len(ran) == 2
    data["s1"].obs["label"] = data["s1"].obs["label"].to_numpy()[::-1]
    dc.compare(data, checkpoint=tmp_path / "kept", **OPTIONS)
    assert len(ran) == 3


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"metrics": ["euclidean"] * 2}, "only once"),
        ({"metrics": ["sqrt_abs_pearson:2"]}, "write the options"),
        ({"methods": ["ward"]}, "Ward needs"),
        ({"label": "donor"}, "in s0, no column 'donor'"),
        ({"annotations": "x.gmt"}, "axis='var'"),
        ({"k": 41}, "only 40"),
    ],
)
def test_mistakes_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        dc.compare(sets(1), **OPTIONS | options)


def test_the_command(command, tmp_path):
    for name, data in sets(2).items():
        data.write_h5ad(tmp_path / f"{name}.h5ad")
    line = "compare s0.h5ad s1.h5ad --metric abs_pearson --metric euclidean --label label -o out"
    assert "The highest mean agreement" in command(f"{line} --bootstrap 6").stdout
    pd.testing.assert_frame_equal(pd.read_csv("out/comparison.csv"), dc.compare(sets(2), **OPTIONS))
    command(line, fails="--overwrite")
