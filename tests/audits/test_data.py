import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse

from sklearn_discern import audit_data


def customers(n=400, seed=0, shift=1.5):
    rng = np.random.default_rng(seed)
    y = rng.random(n) < 0.3
    columns = {
        "age": rng.normal(40, 10, n) + 10 * shift * y,
        "plan": rng.choice(["basic", "plus", None], n),
        "calls": rng.poisson(3, n),
        "bill": np.where(rng.random(n) < 0.1, np.nan, rng.lognormal(size=n)),
    }
    return pd.DataFrame(columns), y


X, y = customers()
NOISE = np.random.default_rng(1).normal(size=400)


def check(name, X, labels=y, **options):
    return audit_data(X, labels, random_state=0, **options).to_frame().loc[name]


def test_a_sound_table_passes_every_check():
    table = audit_data(X, y, random_state=0).to_frame()
    assert set(table["level"]) == {"passed"}
    assert table.loc["overlap", "columns"][0] == "age"


@pytest.mark.parametrize("related", ["independent", "copies", "groups"])
def test_noise_has_no_leak_and_no_wrong_labels(related):
    for seed in range(2):
        noise, labels = customers(100, seed, shift=0)
        rows = np.arange(100).repeat(1 if related == "independent" else 3)
        groups = rows if related == "groups" else None
        frame = noise.iloc[rows].assign(row=np.arange(len(rows)))
        frame["age"] += (related == "groups") * NOISE[: len(rows)] / 100
        report = audit_data(frame, labels[rows], groups=groups, random_state=seed)
        levels = report.to_frame()["level"]
        assert levels["leaks"] == "passed"
        assert levels["labels"] in ("passed", "not checked")
        assert "may be chance" in report.to_frame().loc["overlap", "finding"]


def test_useless_columns_are_named_without_a_warning():
    frame = X.assign(
        row=np.arange(400),
        same=0.1,
        code=X["plan"].map({"basic": 7, "plus": 3}),
        months=-12 * X["age"],
        weight=[f"{i % 40} kg" for i in range(400)],
    )
    found = check("columns", frame)
    assert found["level"] == "caution"
    assert set(found["columns"]) == set(frame) - {"calls", "bill"}
    assert "'age' and 'months'; 'plan' and 'code'" in found["finding"]


def test_copies_and_twins_of_other_labels_are_counted():
    rows = np.r_[:400, :30]
    labels = y[rows] ^ (np.arange(430) >= 420)
    frame = X.iloc[rows].set_axis([f"r{i}" for i in range(430)])
    report = audit_data(frame, labels, random_state=0)
    assert "20 of the 430 rows" in report.to_frame().loc["copies", "finding"]
    twins = report.to_frame("Equal rows with other labels")
    assert list(twins.index[:2]) == ["r20", "r420"]
    assert len(twins) == 20


LEAKS = {
    "identifier": np.argsort(np.argsort(y + 0.2 * NOISE)),
    "text identifier": [f"P{i:04}" for i in np.argsort(np.argsort(y, kind="stable"))],
    "date": pd.Timestamp("2020") + pd.to_timedelta(300 * y + 50 * NOISE, "D"),
    "number": y + 0.1 * NOISE,
    "amount": np.where(y, np.exp(NOISE), 0),
    "category": np.where(y, "closed", np.where(NOISE > 0, "open", "new")),
    "gaps": np.where(y ^ (NOISE > 2.2), np.nan, NOISE),
}


@pytest.mark.parametrize("kind", LEAKS)
def test_a_leak_is_a_problem(kind):
    found = check("leaks", X.assign(leak=LEAKS[kind]))
    assert (found["level"], found["columns"]) == ("problem", ["leak"])
    assert found["p-value"] < 1e-6


def test_a_leak_in_two_columns_is_named():
    due = 100 + 10 * NOISE
    found = check("leaks", X.assign(due=due, paid=due + 12 * y))
    assert found["level"] == "caution"
    assert {"due", "paid"} <= set(found["columns"])


def test_wrong_labels_are_listed_under_the_frames_index():
    frame, labels = customers(shift=8)
    labels[:12] ^= True
    report = audit_data(frame.set_axis(frame.index + 1000), labels, random_state=0)
    listed = report.to_frame("Rows to review")
    assert report.to_frame().loc["labels", "level"] == "caution"
    assert set(listed.index[listed["looks wrong"]]) == set(range(1000, 1012))


def test_every_container_gives_one_report():
    frame = X.assign(leak=LEAKS["identifier"])
    expected = audit_data(frame, y, random_state=0).columns["finding"]
    for other in pl.from_pandas(frame), dd.from_pandas(frame, npartitions=3):
        assert audit_data(other, y, random_state=0).columns["finding"] == expected
    values = sparse.csr_array(np.c_[X["age"], LEAKS["amount"]])
    assert check("leaks", values)["columns"] == ["x1"]


def test_a_check_that_cannot_run_says_why_and_stops_no_other():
    report = audit_data(X[:9], [0, 1, 0, 1, 0, 1, 0, 1, 2], random_state=0)
    assert report.to_frame().loc["labels", "level"] == "not checked"
    assert report.to_frame().loc["columns", "level"] == "passed"
    assert "Class 2 of y has only one row" in " ".join(report.notes)


def test_bad_input_is_refused():
    with pytest.raises(ValueError, match="inconsistent numbers"):
        audit_data(X, y[1:])
    with pytest.raises(ValueError, match="1 class"):
        audit_data(X, np.zeros(400))


def test_a_flag_that_only_one_class_gets_is_named():
    found = check("leaks", X.assign(reviewed=y & (NOISE < 1)))
    assert (found["level"], found["columns"]) == ("caution", ["reviewed"])


def test_too_few_groups_cannot_clear_a_table_of_leaks():
    groups = np.arange(400) % 12
    assert check("leaks", X, groups=groups)["level"] == "not checked"
