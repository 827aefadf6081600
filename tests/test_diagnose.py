"""`diagnose` and its plots, on tables as users bring them."""

import io
import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy import sparse

import covshift_nb as cs
from covshift_nb.assess.columns import CountedPair, compare_columns
from covshift_nb.assess.shift_test import shift_test
from covshift_nb.tables.pair import make_pair

pytestmark = pytest.mark.filterwarnings("error")


def customers(seed, n_rows=400):
    generator = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "customer": np.arange(n_rows) + 10_000 * seed,
            "income": generator.lognormal(3, 1, n_rows),
            "city": generator.choice(["Lima", "Oslo", "Pune"], n_rows),
            "postcode": generator.zipf(1.5, n_rows).astype(str).astype(object) + "X",
            "born": pd.Timestamp("1960") + pd.to_timedelta(generator.random(n_rows) * 9e3, "D"),
            "claims": generator.poisson(0.03, n_rows) * generator.random(n_rows),
            "score": np.where(generator.random(n_rows) < 0.1, np.nan, generator.random(n_rows)),
        }
    )


def draw_all(found):
    figure = found.plot(Figure(figsize=(12, 6), dpi=30))
    figure.savefig(io.BytesIO(), format="png")
    return figure


def test_an_identifier_neither_fakes_nor_hides_a_shift():
    same = cs.diagnose(customers(0), X_target=customers(1))
    assert (same.verdict, same.id_columns, same.uncovered) == ("no shift", ["customer"], 0)
    assert same.ess > 0.95 * 400
    richer = cs.diagnose(customers(0), X_target=customers(1).eval("income = income * 1.8"))
    assert richer.verdict == "correctable"
    assert richer.columns["change"][richer.columns["shifted"]].to_dict() == {"income": "higher"}
    assert richer.columns["distance_weighted"].iloc[0] < richer.columns["distance"].iloc[0] / 2


def test_new_categories_and_gaps_are_pointed_out():
    target = customers(1)
    target.loc[:79, "city"] = "Kobe"
    target.loc[200:, "score"] = np.nan
    with pytest.warns(cs.OverlapWarning) as caught:
        found = cs.diagnose(customers(0), X_target=target)
    assert len(caught) == 1
    assert found.new_categories["city"] == ["Kobe"]
    assert [(fault.column, fault.kind) for fault in found.data_faults] == [("score", "missing")]
    assert found.uncovered_rows[:80].all() and found.uncovered_rows[200:].all()
    assert found.uncovered_rows[80:200].mean() < 0.25
    assert found.regions["region"][0] == "city is Kobe"
    assert list(found.columns.index[found.columns["missing_changed"]]) == ["score"]
    assert repr(pickle.loads(pickle.dumps(found))) == repr(found)


def test_a_target_of_new_rare_levels_is_uncovered():
    generator = np.random.default_rng(0)
    codes = [f"shop {code}" for code in generator.integers(0, 150, 1200) + np.repeat([0, 150], 600)]
    table = pd.DataFrame({"shop": codes, "x": generator.normal(size=1200)})
    with pytest.warns(cs.OverlapWarning):
        found = cs.diagnose(table[:600], X_target=table[600:])
    assert found.columns["shifted"]["shop"] and found.uncovered == 1


def test_columns_are_matched_by_name_and_inputs_are_left_alone():
    train, target = customers(0), customers(1).eval("income = income * 2")
    before = train.copy(), target.copy()
    found = cs.diagnose(train, X_target=target)
    reordered = cs.diagnose(train, X_target=cs.Target(target.assign(label=1).iloc[:, ::-1]))
    pd.testing.assert_frame_equal(found.columns, reordered.columns)
    assert train.equals(before[0]) and target.equals(before[1])
    with pytest.raises(ValueError, match="income"):
        cs.diagnose(train, X_target=target.drop(columns="income"))


@pytest.mark.parametrize("factor", [1e-6, 1e6, np.array([1000, 1, 1])])
def test_units_change_nothing(factor):
    X, X_target, _ = cs.datasets.make_shift("mean", 300, n_columns=3)
    found, scaled = (cs.diagnose(X * unit, X_target=X_target * unit) for unit in (1, factor))
    assert scaled.p_value == pytest.approx(found.p_value, rel=1e-6, abs=0)
    np.testing.assert_array_equal(scaled.uncovered_rows, found.uncovered_rows)
    np.testing.assert_allclose(scaled.columns["smd"], found.columns["smd"])


def test_single_precision_is_no_shift():
    X, X_target = np.random.default_rng(0).integers(1, 6, (2, 1000, 2)) / 10
    found, exact = (cs.diagnose(rows, X_target=X_target) for rows in (X.astype(np.float32), X))
    assert found.p_value == pytest.approx(exact.p_value)
    assert found.uncovered == 0 and found.ess > 950


@pytest.mark.parametrize("ratio", [None, cs.LogisticRatio()])
def test_distant_domains(ratio):
    X, X_target = np.random.default_rng(0).normal(size=(2, 200, 2))
    with pytest.warns(cs.OverlapWarning):
        found = cs.diagnose(X, X_target=X_target + np.array([20, 0]), ratio=ratio)
    assert found.verdict == "not covered" and found.uncovered == 1
    assert np.isfinite(found.weights).all()
    assert found.regions["region"][0].startswith("column 0 ≥")
    draw_all(found)


def test_a_change_of_correlation_is_named():
    X, X_target, _ = cs.datasets.make_shift("interaction", 500)
    found = cs.diagnose(X, X_target=X_target)
    assert found.shifted and not found.columns["shifted"].any()
    assert found.pairs[["first", "second"]].to_numpy().tolist() == [[0, 1]]


def test_sparse_text_stays_sparse():
    words = sparse.random_array((1000, 50_000), density=0.001, rng=0, format="lil")
    words[:500:25, 7] = words[500::5, 7] = 0.5
    words = words.tocsr()
    tracemalloc.start()
    found = cs.diagnose(words[:500], X_target=words[500:])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1000 * 50_000 * 8 / 5
    assert found.shifted and list(found.columns.index[found.columns["shifted"]]) == [7]
    draw_all(found)


@pytest.mark.parametrize(
    "table",
    [
        np.ones((20, 2)),
        np.arange(8.0).reshape(4, 2) % 3,
        pd.DataFrame({"empty": [None] * 20, "flag": [True, False] * 10}),
        pd.DataFrame({"word": ["a", "b", None, "c"] * 5}),
        sparse.csr_array(np.eye(6)),
        [[1.5, "a"], [2.5, "b"], [0.5, "a"]],
    ],
)
def test_a_table_does_not_differ_from_itself(table):
    found = cs.diagnose(table, X_target=table)
    assert found.verdict == "no shift" and found.p_value > 0.5 and found.uncovered == 0
    assert "no shift" in repr(found) and "No shift" in found._repr_html_()
    draw_all(found)


@pytest.mark.parametrize(("m", "n"), [(300, 300), (1000, 25)])
def test_false_alarms_on_awkward_columns(m, n):
    pool = customers(0, m + n).drop(columns="customer")
    p_values = []
    for seed in range(50):
        shuffled = pool.sample(frac=1, random_state=seed)
        tables = CountedPair(make_pair(shuffled[:m], shuffled[m:]))
        p_values.append(shift_test(tables, compare_columns(tables)).p_value)
    assert np.mean(np.array(p_values) <= 0.05) <= 0.12


def test_false_discoveries_among_columns():
    generator, shares = np.random.default_rng(0), []
    for _ in range(12):
        X, X_target = generator.exponential(size=(2, 150, 60))
        table = compare_columns(CountedPair(make_pair(X, X_target + 0.6 * (np.arange(60) < 10))))
        flagged = table.index[table["shifted"]]
        assert np.sum(flagged < 10) >= 9
        shares.append(np.mean(flagged >= 10))
    assert np.mean(shares) <= 0.07


def test_names_and_values_stay_text():
    name, level = "$x_$ <b>&", r"$\oops$<i>"
    train = pd.DataFrame({name: ["a", level] * 100, "$5 to $9": np.linspace(0, 1, 200)})
    found = cs.diagnose(train, X_target=train.assign(**{name: ["a"] * 190 + [level] * 10}))
    texts = draw_all(found).findobj(lambda artist: hasattr(artist, "get_parse_math"))
    theirs = [text for text in texts if text.get_text() in (name, level, "$5 to $9")]
    assert len({text.get_text() for text in theirs}) == 3
    assert not any(text.get_parse_math() for text in theirs)
    assert "&lt;b&gt;&amp;" in found._repr_html_() and "<b>&" not in found._repr_html_()


def test_bad_input_is_named():
    X = np.random.default_rng(0).normal(size=(30, 2))
    for arguments, cause in [
        ({"X_target": None}, "X_target is required"),
        ({"X_target": X[:, :1]}, "X_target has 1"),
        ({"X_target": X, "alpha": 5}, "alpha"),
    ]:
        with pytest.raises(ValueError, match=cause):
            cs.diagnose(X, **arguments)
    with pytest.raises(ValueError, match="at least 2 training rows"):
        cs.diagnose(X[:1], X_target=X)
    assert cs.diagnose(X[1:], X_target=X[:1]).verdict == "no shift"
    with pytest.raises(ValueError, match="'age'"):
        cs.diagnose(X, X_target=X).plot_column("age")


def test_assessment_lifts_a_cap():
    X, X_target, _ = cs.datasets.make_shift("mean", 300)
    capped = cs.LogisticRatio(max_weight=2)
    found = cs.diagnose(X, X_target=X_target, ratio=capped)
    np.testing.assert_allclose(found.weights, cs.LogisticRatio().fit(X, X_target=X_target).weights_)
    assert found.weights.max() > 2 and capped.max_weight == 2


def test_a_few_uncovered_rows_get_a_region_of_their_own_size():
    target = customers(1, 2000).eval("income = income * 1.8")
    target.loc[:9, "city"] = "Kobe"
    regions = cs.diagnose(customers(0, 2000), X_target=target).regions
    assert regions.to_numpy().tolist() == [["city is Kobe", 0.005, 0.0]]


def test_sample_weight_can_remove_a_shift_or_make_one():
    generator = np.random.default_rng(0)
    X, same, moved = (
        pd.DataFrame(
            {"row": range(k * 2000, k * 2000 + 2000), "x": generator.random(2000) ** power}
        )
        for k, power in enumerate([1, 1, 0.5])
    )
    counts = 2 * X["x"].to_numpy() * (X["row"] > 5)
    assert cs.diagnose(X, X_target=moved, sample_weight=counts).verdict == "no shift"
    found = cs.diagnose(X, X_target=same, sample_weight=counts)
    assert found.columns["change"].to_dict() == {"x": "lower", "row": ""}
    assert np.average(X["x"], weights=counts * found.weights) == pytest.approx(0.5, abs=0.04)
    assert found.n_train == 2000 and "sample_weight" in found.to_html()
    with pytest.raises(ValueError, match="negative"):
        cs.diagnose(X, X_target=same, sample_weight=-counts)


def test_a_slight_shift_is_no_cause_for_alarm():
    generator = np.random.default_rng(0)
    X, X_target = generator.integers(100, size=(2, 2000, 1))
    X_target[:50] = 100  # a few rows, yet too many for chance
    X[:15] = 100
    found = cs.diagnose(X, X_target=X_target, alpha=0.2)
    assert found.slight and found.verdict == "correctable" and "too slightly" in found.summary
