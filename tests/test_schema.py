"""One schema for both tables: values match, nothing is thrown away, and faults come first."""

import pickle
import tracemalloc
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.signal import lfilter
from sklearn import config_context
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import covshift_nb as cs

pytestmark = pytest.mark.filterwarnings("error")


def quietly(call, *arguments, **keywords):
    with warnings.catch_warnings(action="ignore", category=cs.OverlapWarning):
        return call(*arguments, **keywords)


def both(draw, n_rows=1500, seed=0):
    """Two tables of one population, with the column `x` from `draw`."""
    generator = np.random.default_rng(seed)
    return [
        pd.DataFrame({"other": generator.normal(size=n_rows), "x": draw(generator, n_rows)})
        for _ in range(2)
    ]


def sevenths(generator, n_rows):
    return generator.integers(1, 30, n_rows) / 7


def codes(generator, n_rows):
    return generator.integers(1, 12, n_rows)


WRITINGS = {
    "six digits": lambda x: x.map("{:g}".format).astype(float),
    "fifteen digits": lambda x: x.map("{:.15g}".format).astype(float),
    "two decimals": lambda x: x.round(2),
    "single": lambda x: x.astype(np.float32),
    "single, widened": lambda x: x.astype(np.float32).astype(float),
    "nullable single": lambda x: x.astype("Float32"),
    "Arrow single": lambda x: x.astype("float32[pyarrow]"),
    "arithmetic": lambda x: x * 0.1 * 10,
    "text": lambda x: x.map("{:.9f}".format),
}


@pytest.mark.parametrize("side", [0, 1])
@pytest.mark.parametrize("writing", WRITINGS)
def test_a_value_is_the_same_however_it_was_written(writing, side):
    tables = both(sevenths)
    expected = cs.diagnose(tables[0], X_target=tables[1])
    tables[side]["x"] = WRITINGS[writing](tables[side]["x"])
    found = cs.diagnose(tables[0], X_target=tables[1])
    assert (found.verdict, found.uncovered) == ("no shift", 0)
    assert found.columns["p_value"]["x"] == pytest.approx(expected.columns["p_value"]["x"])
    assert_allclose(cs.importance_weights(tables[0], X_target=tables[1]), 1)


@pytest.mark.parametrize(
    "writing",
    [
        lambda x: x.map("{:02}".format).astype("category"),
        lambda x: x.map("{:.1f}".format),
        lambda x: x.astype(float).astype("category"),
        lambda x: x.astype("int8[pyarrow]"),
        lambda x: x.astype(str).astype("string[pyarrow]"),
    ],
)
def test_a_code_is_the_same_however_it_was_written(writing):
    train, target = both(codes)
    found = cs.diagnose(
        train.astype({"x": "category"}), X_target=target.assign(x=writing(target.x))
    )
    assert (found.verdict, found.new_categories) == ("no shift", {})


@pytest.mark.parametrize("side", [0, 1])
@pytest.mark.parametrize("rounding", [np.floor, np.round, lambda x: x.round(-1)])
def test_coarser_rounding_is_named_and_is_no_shift(rounding, side):
    tables = both(lambda generator, n: generator.normal(170, 25, n), 20_000)
    tables[side]["x"] = rounding(tables[side]["x"])
    found = cs.diagnose(tables[0], X_target=tables[1], ratio=cs.LogisticRatio())
    assert (found.verdict, found.uncovered) == ("no shift", 0)
    assert f"rounded in {['the training rows', 'the target'][side]}" in " ".join(found.notes)


def test_days_match_moments_and_a_model_keeps_the_finer_values():
    def moments(generator, n_rows):
        return pd.Timestamp("2024") + pd.to_timedelta(generator.uniform(0, 20, n_rows), "D")

    train, target = both(moments)
    assert not cs.diagnose(train.assign(x=train.x.dt.date), X_target=target).shifted
    train, target = both(lambda generator, n: generator.normal(40, 5, n))
    encoder = cs.FrameEncoder().fit(train.round({"x": 0}), train.x, X_target=target)
    assert_array_equal(encoder.transform(target), target)


def test_rounding_hides_no_real_shift():
    train, target = both(lambda generator, n: generator.normal(40, 5, n))
    assert cs.diagnose(train.round({"x": 0}), X_target=target + 1.2).columns["shifted"]["x"]


@pytest.mark.parametrize("values", [np.arange(1990, 2020), np.arange(30)[::-1]])
def test_a_counter_in_the_target_alone_is_a_feature(values):
    train = pd.DataFrame({"x": np.random.default_rng(0).choice(values, 400), "z": 1.0})
    encoder = cs.FrameEncoder().fit(train, X_target=pd.DataFrame({"x": values, "z": 1.0}))
    assert encoder.id_columns_ == []


def test_a_stated_kind_reaches_every_estimator():
    train, target = both(lambda generator, n: generator.permutation(n), 300)
    target["x"] = target["x"] // 2
    assert cs.diagnose(train, X_target=target).id_columns == ["x"]
    train.attrs["kinds"] = {"x": "number"}
    found = cs.analyse(train, train.x + 0.5, X_target=target, model="linear")
    assert found.diagnosis.ess < 250
    assert_allclose(found.predictions["prediction"], target.x + 0.5, atol=1)
    train.attrs["kinds"] = {"x": "amount"}
    with pytest.raises(ValueError, match="not 'amount'"):
        cs.diagnose(train, X_target=target)


def postcodes(generator, n_rows, n_levels, chances=None):
    level = generator.choice(n_levels, n_rows, p=chances)
    table = pd.DataFrame({"size": generator.normal(size=n_rows), "code": level})
    effect = np.random.default_rng(1).normal(0, 2, n_levels)[level]
    return table.assign(code="P" + table["code"].astype(str)), effect + table["size"], level


@pytest.mark.parametrize("model", ["linear", "boosting"])
def test_a_thousand_levels_keep_their_signal_in_the_whole_job(model):
    generator = np.random.default_rng(0)
    (X, y, _), (target, truth, _) = (postcodes(generator, n, 1000) for n in (8000, 500))
    found = cs.analyse(X, y, X_target=target, model=model)
    error = np.abs(found.predictions["prediction"] - truth).mean()
    assert error < 0.5  # it is 1.6 without the levels
    assert found.scores["mean_absolute_error"].value == pytest.approx(error, abs=0.1)


def test_ten_thousand_levels_take_little_memory():
    generator = np.random.default_rng(0)
    (X, y, _), (target, truth, _) = (postcodes(generator, n, 10_000) for n in (60_000, 2000))
    tracemalloc.start()
    dense = make_pipeline(cs.FrameEncoder(), StandardScaler(), LinearRegression()).fit(X, y)
    wide = make_pipeline(cs.FrameEncoder(sparse_output=True), Ridge(0.1)).fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100e6  # one-hot and dense, it would be 4.8 GB
    assert dense.score(target, truth) > 0.95 and wide.score(target, truth) > 0.98


@pytest.mark.parametrize("ratio", [None, cs.LogisticRatio(), cs.ClassifierRatio()], ids=repr)
def test_weights_see_a_shift_among_many_levels(ratio):
    generator, chances = np.random.default_rng(0), np.where(np.arange(400) % 3, 1.0, 5.0)
    X, _, level = postcodes(generator, 6000, 400)
    target = postcodes(generator, 6000, 400, chances / chances.sum())[0]
    weights = cs.diagnose(X, X_target=target, ratio=ratio).weights
    assert np.corrcoef(weights, chances[level])[0, 1] > 0.7


def mails(seed, n_rows, topics):
    """Mail about some topics, of which the odd ones are urgent."""
    generator = np.random.default_rng(seed)
    topic = generator.choice(len(topics), n_rows, p=topics)
    filler = generator.integers(0, 400, (n_rows, 9))
    texts = [
        " ".join([*(f"word{number}" for number in numbers), f"Topic{own},"])
        for own, numbers in zip(topic, filler, strict=True)
    ]
    return pd.DataFrame({"hour": generator.normal(12, 3, n_rows), "body": texts}), topic


EVEN, TILTED = np.full(6, 1 / 6), np.array([6, 1, 1, 1, 1, 2]) / 12


def test_text_is_diagnosed_by_words_and_examples():
    (X, topic), (target, _) = mails(0, 1200, EVEN), mails(1, 1200, TILTED)
    target.loc[:20, "body"] = "<script>topic0</script> " + target["body"]
    found = cs.diagnose(X, X_target=target)
    assert (found.verdict, found.columns["kind"]["body"]) == ("correctable", "text")
    assert found.columns["change"]["body"] == "words" and found.words["word"][0] == "topic0"
    assert found.words["target"][0] == pytest.approx(target.body.str.contains("opic0").mean())
    assert found.examples.query("table == 'target'")["text"].str.contains("opic0").all()
    assert np.corrcoef(found.weights, TILTED[topic])[0, 1] > 0.85
    assert "topic0" in (page := found.to_html()) and "<script>" not in page


def test_text_of_one_population_is_no_shift():
    quick = cs.LogisticRatio(C=1.0)
    draws = ([mails([seed, side], 200, EVEN)[0] for side in (0, 1)] for seed in range(20))
    verdicts = [cs.diagnose(X, X_target=target, ratio=quick).verdict for X, target in draws]
    assert verdicts.count("no shift") >= 18


def test_text_in_another_language_is_not_covered():
    X, target = mails(0, 400, EVEN)[0], mails(1, 400, EVEN)[0]
    foreign = target.assign(body=target["body"].str.replace("word", "wort"))
    found = quietly(cs.diagnose, X, X_target=pd.concat([target[:200], foreign[200:]]))
    assert found.uncovered_rows[200:].mean() > 0.9 and found.uncovered_rows[:200].mean() < 0.05
    assert not found.coverage.covers(foreign[:100]).any()


@pytest.mark.parametrize("model", ["auto", "boosting"])
def test_text_keeps_its_signal_in_the_whole_job(model):
    (X, topic), (target, truth) = mails(0, 500, EVEN), mails(1, 300, TILTED)
    X.loc[3, "body"], target.loc[4, "body"] = None, "?"
    found = cs.analyse(X, topic % 2, X_target=target, model=model)
    assert np.mean(found.predictions["prediction"] == truth % 2) > 0.97
    assert_allclose(
        found.predictor(target[7:8]).iloc[0], found.predictions.iloc[7, :3].astype(float)
    )


@pytest.mark.parametrize("options", [{}, {"sparse_output": True}, {"keep_text": False}])
def test_every_output_column_has_its_name_and_origin(options):
    X, topic = mails(0, 300, EVEN)
    X["sender"] = [f"s{number % 70}" for number in range(300)]
    encoder = cs.FrameEncoder(**options)
    encoded, names = encoder.fit_transform(X, topic % 3), encoder.get_feature_names_out()
    assert encoded.shape[1] == len(set(names)) == encoder.transform(X).shape[1]
    assert all(map(str.startswith, names, X.columns[encoder.origin_]))
    if sparse.issparse(encoded):
        assert_array_equal(encoded[:, names == "body: topic2"].toarray()[:, 0] > 0, topic == 2)


def test_scores_for_the_label_do_not_leak_it():
    generator = np.random.default_rng(0)
    X, y = postcodes(generator, 3000, 1500)[0], generator.normal(size=3000)
    model = make_pipeline(cs.FrameEncoder(), HistGradientBoostingRegressor(max_iter=30)).fit(X, y)
    assert model.predict(postcodes(generator, 1000, 1500)[0]).std() < 0.25


def loans(seed, n_rows=1500):
    generator = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "income": generator.lognormal(3, 0.6, n_rows).round(1),
            "arrears": generator.poisson(0.8, n_rows) * generator.integers(1, 30, n_rows),
            "insured": generator.random(n_rows) < 0.4,
            "region": generator.choice(["North", "South", "East"], n_rows),
        }
    )
    risk = X.arrears / 15 - 2 * np.log(X.income / 20) - 2 * X.insured + 2 * (X.region == "South")
    return X, risk + generator.normal(0, 0.5, n_rows) > 0.5


BREAKS = {
    "constant": lambda X: X.assign(arrears=0),
    "constant flag": lambda X: X.assign(insured=False),
    "constant level": lambda X: X.assign(region="North"),
    "pile": lambda X: X.assign(income=X.income.mask(X.index % 2 == 0, 20.0)),
    "pile on a common value": lambda X: X.assign(arrears=X.arrears * (X.index % 4 == 0)),
    "unit": lambda X: X.assign(income=X.income / 12),
    "unit of a thousand": lambda X: X.assign(arrears=X.arrears / 1000),
    "respelt": lambda X: X.assign(region=X.region.str.lower()),
    "respelt in part": lambda X: X.assign(region=X.region.replace("South", "South ")),
}


@pytest.mark.parametrize("fault", BREAKS)
def test_a_fault_is_named_first_and_gets_no_confident_score(fault):
    (X, y), (whole, truth) = loans(0), loans(1)
    target = BREAKS[fault](whole)
    (column,) = whole.columns[(target != whole).any()]
    found = quietly(cs.diagnose, X, X_target=target)
    assert [(f.column, f.kind) for f in found.data_faults] == [(column, fault.split()[0])]
    assert found.verdict == "not covered" and column in found.summary
    assert found.notes[0].startswith(f"Likely fault in the data: {column} ")
    assert found.uncovered_rows[target[column] != whole[column]].all()

    encoder = OneHotEncoder(handle_unknown="ignore"), ["region"]
    steps = make_column_transformer(encoder, remainder=StandardScaler()), LogisticRegression()
    with pytest.warns(cs.OverlapWarning, match=f"Likely fault in the data: {column} "):
        estimate = cs.estimate_score(model := make_pipeline(*steps), X, y, X_target=target)
    assert estimate.low < model.fit(X, y).score(target, truth) < estimate.high


@pytest.mark.parametrize("ratio", [cs.LogisticRatio(), cs.KMM(), cs.AutoRatio()], ids=repr)
def test_a_ratio_names_a_dead_column_too(ratio):
    X, target = (loans(seed)[0][["income", "arrears"]].to_numpy() for seed in (0, 1))
    with pytest.warns(cs.OverlapWarning, match="column 1 is 0 in every row"):
        ratio.fit(X, X_target=target * [1, 0])


def test_honest_shifts_and_tiny_targets_are_no_faults():
    X, whole = loans(0)[0], loans(1, 6000)[0]
    X, whole = (rows.assign(premium=rows.insured + np.sin(rows.income)) for rows in (X, whole))
    targets = [
        whole[whole.insured],
        whole[whole.income > 30],
        whole.assign(income=2 * whole.income),
    ]
    for target in [*targets, *(whole[first : first + 3] for first in range(0, 15, 3))]:
        found = quietly(cs.diagnose, X, X_target=target, ratio=np.ones(len(X)))
        assert found.data_faults == []


@pytest.mark.parametrize("nothing", [np.nan, None, pd.NA])
def test_the_whole_job_does_without_an_empty_column(nothing):
    (X, y), (target, _) = loans(0, 400), loans(1, 300)
    leaking = X.assign(bailiff=np.where(y, "sent", None))
    found = cs.analyse(leaking, y, X_target=target.assign(bailiff=nothing), model="linear")
    expected = cs.analyse(X, y, X_target=target, model="linear")
    pd.testing.assert_frame_equal(found.predictions, expected.predictions)
    assert found.scores == expected.scores and "bailiff is missing" in found.diagnosis.notes[0]


def test_the_whole_job_matches_letter_case():
    (X, y), (target, _) = loans(0, 400), loans(1, 300)
    shouted = target.assign(region=target.region.str.upper())
    found, expected = (cs.analyse(X, y, X_target=t, model="linear") for t in (shouted, target))
    pd.testing.assert_frame_equal(found.predictions, expected.predictions)
    assert "letter case" in found.diagnosis.notes[0] and "caseless" not in X.attrs
    assert found.diagnosis.coverage.covers(shouted).all()


def test_rows_in_time_order_are_named_and_blocks_hold_the_level():
    alarms = 0
    for seed in range(15):
        noise = np.random.default_rng(seed).normal(size=(3100, 2))
        first, second = np.split(lfilter([1], [1, -0.9], noise, axis=0)[100:], 2)
        blocks = {"groups": np.arange(1500) // 150, "groups_target": np.arange(1500, 3000) // 150}
        alarms += quietly(
            cs.diagnose, first, X_target=second, ratio=np.ones(1500), **blocks
        ).shifted
    notes = quietly(cs.diagnose, first, X_target=second + 0.5).notes
    assert alarms <= 2 and any("Neighbouring rows are alike" in note for note in notes)


@pytest.mark.parametrize("wrapper", [cs.AdaptedRegressor, cs.ConformalRegressor])
@pytest.mark.parametrize("ratio", [None, cs.LogisticRatio(), cs.ClassifierRatio()], ids=repr)
def test_a_model_keeps_no_text_of_columns_that_it_does_not_read(wrapper, ratio):
    (X, _), (target, _) = mails(0, 300, EVEN), mails(1, 300, TILTED)
    X, target = (rows.assign(ward=rows.hour.round().map("secret{}".format)) for rows in (X, target))
    model = make_pipeline(make_column_transformer(("passthrough", ["hour"])), Ridge())
    stored = pickle.dumps(quietly(wrapper(model, ratio=ratio).fit, X, X.hour, X_target=target))
    assert b"secret" not in stored and b"opic0" not in stored and b"word12" not in stored


def test_the_estimate_sees_levels_that_only_make_the_model_err():
    noise, errors = np.where(np.arange(300) % 4 == 0, 3.0, 0.3), []
    for generator in map(np.random.default_rng, range(4)):
        X, _, level = postcodes(generator, 4000, 300)
        target, _, target_level = postcodes(generator, 4000, 300, noise / noise.sum())
        y = X["size"] + generator.normal(0, noise[level])
        model = make_pipeline(make_column_transformer(("passthrough", ["size"])), Ridge())
        found = cs.estimate_score(model, X, y, X_target=target, scoring="mae")
        errors.append(found.value - np.sqrt(2 / np.pi) * noise[target_level].mean())
    assert abs(np.mean(errors)) < 0.1  # without the levels it is -1.1


@pytest.mark.parametrize("model", ["auto", "boosting"])
def test_blocks_survive_pandas_output(model):
    (X, topic), (target, truth) = mails(0, 200, EVEN), mails(1, 200, TILTED)
    with config_context(transform_output="pandas"):
        found = cs.analyse(X, topic % 2, X_target=target, model=model)
        cs.ClassifierRatio().fit(X, X_target=target)
    assert np.mean(found.predictions["prediction"] == truth % 2) > 0.95
