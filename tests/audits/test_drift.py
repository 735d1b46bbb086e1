import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import signal, sparse
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from sklearn_discern import C45Classifier, audit_drift
from sklearn_discern.audits._changes import ColumnChange
from sklearn_discern.audits._drift_tests import (
    adjusted_pvalues,
    cut_into_runs,
    design_effect,
)


def orders(n, seed):
    rng = np.random.default_rng(seed)
    weight = rng.lognormal(0, 0.6, n)
    columns = {
        "weight": weight,
        "postage": 3 + 2 * weight + rng.normal(0, 0.4, n),
        "channel": rng.choice(["app", "web", "phone"], n),
        "items": 1 + rng.poisson(1, n),
        "gift": rng.random(n) < 0.2,
        "discount": rng.integers(4, size=n) / 10,
    }
    return pd.DataFrame(columns)


OLD, NEW = orders(600, 0), orders(500, 1)
SOME = np.random.default_rng(2).random(500)


def audit(new, reference=OLD, **options):
    return audit_drift(reference, new, random_state=0, **options)


def series(n, width, seed):
    noise = np.random.default_rng(seed).normal(size=(n + 100, width))
    return signal.lfilter([1], [1, -0.9], noise, axis=0)[100:]


def test_only_values_count_and_not_storage_order_or_counters():
    expected = audit(NEW)
    assert set(expected.columns["level"]) == {"passed"}
    types = {"items": str, "gift": str, "discount": "float32", "channel": "category"}
    stored = NEW.astype(types).iloc[:, ::-1]

    def counted(X, first):
        rows = first + np.arange(len(X))
        days = pd.Timestamp("2020") + pd.to_timedelta(rows // 50, "D")
        return X.assign(row=rows, clock=rows / 3, day=days.astype(str))

    for new, old in [
        (stored, OLD),
        (pl.from_pandas(NEW), dd.from_pandas(OLD, npartitions=2)),
        (counted(NEW, 600), counted(OLD, 0)),
    ]:
        report = audit(new, old)
        assert set(report.columns["level"]) == {"passed"}
        sizes = [x.to_frame("Columns")["size"].sort_index() for x in (report, expected)]
        pd.testing.assert_series_equal(*sizes, atol=0.01)
    assert set(report.to_frame().loc["schema", "columns"]) == {"row", "clock", "day"}


@pytest.mark.parametrize(
    ("change", "level", "words"),
    [
        ({"items": NEW["items"] * 100}, "problem", "Values of|middle half"),
        ({"weight": NEW["weight"].mask(SOME < 0.1)}, "caution", "Gaps went from 0% to"),
        ({"weight": NEW["weight"].mask(SOME < 0.06, -1)}, "caution", "Values of -1"),
        ({"weight": np.nan}, "problem", "Gaps went from 0% to 100%"),
        ({"channel": NEW["channel"].mask(SOME < 0.05, "tv")}, "caution", "5%|6%"),
        ({"channel": NEW["channel"].str.upper()}, "problem", "never seen fill 100%"),
    ],
)
def test_a_changed_column_is_named_and_described(change, level, words):
    report = audit(NEW.assign(**change))
    found = report.to_frame().loc["drift"]
    assert (found["level"], found["columns"][:1]) == (level, list(change))
    assert report.to_frame("Columns")["change"].str.contains(words).iloc[0]
    assert found["p-value"] < 0.02


def test_a_wholly_new_set_of_rare_levels_is_found():
    def coded(X, first):
        codes = first + np.random.default_rng(first).integers(200, size=len(X))
        return X.assign(code=[f"P{k}" for k in codes])

    assert set(audit(coded(NEW, 0), coded(OLD, 1)).columns["level"]) == {"passed"}
    report = audit(coded(NEW, 500), coded(OLD, 0))
    assert report.to_frame("Columns").loc["code", "size"] == 1
    assert report.columns["columns"] == [["code"], ["code"]]


def test_a_broken_join_names_both_ends():
    report = audit(NEW.assign(postage=NEW["postage"].to_numpy()[::-1]))
    assert set(report.to_frame().loc["drift", "columns"]) == {"weight", "postage"}


@pytest.mark.parametrize("share", [0.3, 1])
@pytest.mark.parametrize("has_appeared", [False, True])
def test_the_size_of_a_relation_is_the_share_of_rows_it_is_broken_in(
    share, has_appeared
):
    sound, broken = orders(3000, 0), orders(3000, 1)
    is_broken = np.random.default_rng(0).random(3000) < share
    broken["postage"] = broken["postage"].mask(is_broken, orders(3000, 2)["postage"])
    tables = (sound, broken) if has_appeared else (broken, sound)  # new, reference
    sizes = audit(*tables).to_frame("Columns")["size"]
    assert sizes[["weight", "postage"]].between(0.6 * share, 1.4 * share).all()


def test_a_shuffled_column_that_the_model_needs_is_a_problem():
    y = OLD["postage"] > 5
    model = C45Classifier().fit(OLD, y)
    new = NEW.assign(postage=NEW["postage"].to_numpy()[::-1])
    report = audit(new, model=model, y=y)
    assert not report.passed
    assert report.to_frame("Columns").loc["postage", "at stake"] > 0.7


@pytest.mark.parametrize("fault", ["stuck", "gaps", "none"])
def test_a_failed_feed_is_a_problem_in_a_column_too_slow_to_test(fault):
    rng = np.random.default_rng(0)
    season = np.sin(np.arange(1300) / 200) + rng.normal(0, 0.05, 1300)
    X = pd.DataFrame({"season": season, "noise": rng.normal(size=1300)})
    reference, new, y = X[:1000], X[1000:].copy(), season[:1000] > 0
    if fault == "stuck":
        new["season"] = season.max()
    elif fault == "gaps":
        new.iloc[::3, 0] = np.nan
    report = audit(new, reference, model=C45Classifier().fit(reference, y), y=y)
    finding = report.to_frame().loc["drift", "finding"]
    assert report.passed == (fault == "none")
    assert ("leaves out the 100% of the model" in finding) == (fault == "none")


def test_a_record_that_fills_the_new_rows_is_drift():
    new = NEW.copy()
    new[SOME < 0.15] = [1.5, 6.25, "web", 7, True, 0.2]
    assert "weight" in audit(new).to_frame().loc["drift", "columns"]


def test_rows_that_both_tables_hold_hide_nothing():
    assert audit(OLD).to_frame().loc["drift", "level"] == "passed"
    window = pd.concat([OLD[100:], NEW[:100].assign(items=NEW["items"] + 1)])
    assert audit(window).to_frame().loc["drift", "columns"][0] == "items"
    assert not audit(OLD[OLD["gift"]]).passed


@pytest.mark.parametrize("batch", [30, 100, 400])
def test_a_stationary_series_seldom_alarms(batch):
    levels = []
    for seed in range(20):
        values = series(3000 + batch, 3, seed)
        levels.append(audit(values[3000:], values[:3000]).columns["level"][0])
    assert sum(level in ("problem", "caution") for level in levels) <= 4


def test_with_too_few_runs_it_says_so_and_a_large_change_is_a_caution():
    values = series(700, 2, 0)
    found = audit(values[600:], values[:600]).to_frame().loc["drift"]
    assert found["level"] == "not checked"
    assert "too few" in found["finding"]
    found = (
        audit(values[600:] + np.array([0, 50]), values[:600]).to_frame().loc["drift"]
    )
    assert (found["level"], found["columns"]) == ("caution", ["x1"])


def test_a_slow_column_does_not_keep_the_others_from_being_tested():
    season = np.sin(np.arange(1100) / 150)
    old, new = OLD.assign(season=season[:600]), NEW.assign(season=season[600:])
    found = audit(new.assign(items=new["items"] + 1), old).to_frame().loc["drift"]
    assert found["columns"][0] == "items"
    assert "to test column 'season'" in found["finding"]


def test_the_design_effect_is_that_of_the_process():
    assert design_effect(series(50_000, 1, 0)[:, 0]) == pytest.approx(19, rel=0.25)
    assert design_effect(OLD["weight"].to_numpy()) < 1.4


def test_the_pvalues_of_noise_are_uniform():
    rng, is_new, least = np.random.RandomState(0), np.arange(200) >= 120, []
    for _ in range(100):
        values = rng.lognormal(size=(3, 200)).round(1)
        columns = [ColumnChange(x, None, is_new, np.arange(200)) for x in values]
        least.append(
            adjusted_pvalues(columns, cut_into_runs(is_new, 1), is_new, rng).min()
        )
    assert np.mean(least) == pytest.approx(0.5, abs=0.09)
    assert np.mean(np.less(least, 0.05)) < 0.12


def test_groups_and_copies_count_once():
    n_alarms = 0
    for seed in range(4):
        rows = np.random.default_rng(seed).permutation(np.arange(100).repeat(5))
        old, new = orders(100, seed).iloc[rows], orders(100, seed + 9).iloc[rows]
        n_alarms += audit(new, old).columns["level"][0] != "passed"
        old = old.assign(weight=old["weight"] + SOME / 99, customer=rows)
        new = new.assign(weight=new["weight"] + SOME / 99, customer=rows + 100)
        n_alarms += audit(new, old, groups="customer").columns["level"][0] != "passed"
    assert n_alarms <= 2
    assert not audit(new, old).passed


def test_the_schema_names_what_came_went_or_changed():
    new = NEW.drop(columns="gift").assign(tax=0.2, items="many")
    found = audit(new, OLD.sort_values("channel")).to_frame().loc["schema"]
    assert found["level"] == "problem"
    assert found["columns"] == ["gift", "tax", "items", "channel"]
    assert "Shuffle" in found["finding"]


@pytest.mark.parametrize("has_labels", [True, False])
def test_only_what_the_model_relies_on_is_at_stake(has_labels):
    y = np.random.default_rng(0).random(600) < expit(3 * OLD["items"] - 6)
    used = ["weight", "items"]
    model = LogisticRegression().fit(OLD[used], y)
    options = {"model": model, "y": y if has_labels else None}
    harmless = audit(NEW.assign(discount=0.9), **options)
    assert harmless.to_frame().loc["drift", "level"] == "caution"
    assert harmless.to_frame("Columns")["at stake"].sum() == 0
    harmful = audit(NEW.assign(items=9), **options)
    assert not harmful.passed
    assert harmful.to_frame("Columns").loc["items", "at stake"] > 0.85


def test_sparse_arrays_are_matched_by_position():
    old, new = (sparse.csr_array(X[["weight", "discount"]]) for X in (OLD, NEW))
    assert audit(new * np.array([1, 9]), old).to_frame().loc["drift", "columns"] == [
        "x1"
    ]


@pytest.mark.parametrize(
    ("new", "options", "message"),
    [
        (NEW[:0], {}, "new has no rows"),
        (NEW.add_prefix("_"), {}, "no column in common"),
        (np.ones((9, 2)), {}, "6 columns, but new has 2"),
        (NEW, {"groups": "customer"}, "'customer', which is not in"),
        (NEW, {"groups": np.arange(500)}, "groups must be the name"),
        (NEW, {"y": np.ones(600)}, "Pass model too"),
    ],
)
def test_bad_input_is_refused(new, options, message):
    with pytest.raises(ValueError, match=message):
        audit(new, **options)


@pytest.mark.parametrize("n_levels", [10, 100])
def test_a_broken_join_on_a_key_of_many_levels_is_found(n_levels):
    rng = np.random.default_rng(0)
    prices = rng.lognormal(size=n_levels)
    keys = rng.integers(n_levels, size=3000)
    X = pd.DataFrame({"product": [f"p{k}" for k in keys], "age": rng.random(3000)})
    keys[1500:] = rng.permutation(keys[1500:])
    X["price"] = prices[keys] * rng.lognormal(0, 0.1, 3000)
    table = audit_drift(X[:1500], X[1500:], random_state=0).to_frame()
    assert set(table.loc["drift", "columns"]) == {"product", "price"}


def test_close_numbers_are_told_apart_and_one_row_is_not_tested():
    years = pd.DataFrame({"year": 2016.5 + np.random.default_rng(0).random(400) / 4})
    later = audit_drift(years[:200], years[200:] + 0.2, random_state=0)
    assert "was 2016.6 to 2016.7" in later.to_frame("Columns")["change"].iloc[0]
    one = audit_drift(years[1:], years[:1], random_state=0)
    assert one.to_frame().loc["drift", "level"] == "not checked"
