"""False alarms, power and stakes of audit_drift, beside tests of single columns.

Run as ``python -m benchmarks.drift [alarms] [power] [stakes]``.
"""

import argparse
import os
from collections.abc import Callable
from functools import cache
from itertools import product
from typing import TypeAlias

import numpy as np
import pandas as pd
from scipy import signal, stats
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import roc_auc_score

import sklearn_discern as sd

from ._data import MESSY, load_messy
from ._measure import in_processes, print_machine, print_table, quietly

LEVEL, N_ROWS = 0.05, 700

Frame: TypeAlias = pd.DataFrame
Rng: TypeAlias = np.random.Generator
Pair: TypeAlias = tuple[Frame, Frame]

load = cache(load_messy)


def halves(rng: Rng) -> tuple[Frame, Frame, int]:
    """Draw a reference from a real frame, twice as many other rows, and its size."""
    X = load(rng.choice(list(MESSY)))[0].sample(frac=1, random_state=rng)
    size = min(N_ROWS, len(X) // 3)
    return X[:size], X[size : 3 * size], size


def changed(change: Callable[[Frame, Rng], Frame]) -> Callable[[Rng], Pair]:
    def draw(rng: Rng) -> Pair:
        reference, others, size = halves(rng)
        return reference, change(others, rng)[:size]

    return draw


def any_number(X: Frame, rng: Rng) -> str:
    numbers = X.select_dtypes("number")
    return rng.choice(numbers.columns[numbers.nunique() > 20])


def any_text(X: Frame, rng: Rng) -> str:
    return rng.choice(X.select_dtypes(exclude="number").columns)


def shifted(X: Frame, rng: Rng, noise: float = 0.9) -> Frame:
    """Favour the rows in which one number is high, as a changing population does."""
    ranks = X[any_number(X, rng)].rank(pct=True).fillna(0.5)
    return X.iloc[np.argsort(-(ranks + noise * rng.normal(size=len(X))))]


def replaced(X: Frame, rng: Rng, name: str, share: float, value: object) -> Frame:
    return X.assign(**{name: X[name].mask(rng.random(len(X)) < share, value)})


def commoner(X: Frame, rng: Rng) -> Frame:
    name = any_text(X, rng)
    return replaced(X, rng, name, 0.15, X[name].value_counts().idxmin())


def misjoined(X: Frame, rng: Rng) -> Frame:
    names = rng.permutation(X.columns)[: X.shape[1] // 2]
    return X.assign(**X[names].iloc[rng.permutation(len(X))].set_axis(X.index))


def default_record(X: Frame, rng: Rng) -> Frame:
    """Give 8% of the rows each column's median, or its commonest level."""
    is_default, numbers = rng.random(len(X)) < 0.08, X.select_dtypes("number")
    record = X.mode().iloc[0].to_dict() | numbers.median().round().to_dict()
    return X.assign(**{name: X[name].mask(is_default, record[name]) for name in X})


def new_codes(rng: Rng) -> Pair:
    reference, others, size = halves(rng)
    old, new = (rng.integers(200, size=size) + first for first in (0, 200))
    pairs = zip((reference, others[:size]), (old, new), strict=True)
    return tuple(X.assign(code=[f"P{x}" for x in codes]) for X, codes in pairs)


def overlapping(rng: Rng) -> Pair:
    """Move a window on by 30% of its rows, and shift one number in those."""
    reference, others, size = halves(rng)
    name, fresh = any_number(reference, rng), others[: 3 * size // 10]
    fresh = fresh.assign(**{name: fresh[name] + 0.5 * fresh[name].std()})
    return reference, pd.concat([reference[len(fresh) :], fresh])


def series(batch: int) -> Callable[[Rng], Pair]:
    """Six numbers and a category that each follow an AR(1) process of 0.9."""

    def draw(rng: Rng) -> Pair:
        noise = rng.normal(size=(3100 + batch, 7))
        X = Frame(signal.lfilter([1], [1, -0.9], noise, axis=0)[100:]).add_prefix("x")
        X["x6"] = np.digitize(X["x6"], [-1, 1]).astype(str)
        return X[:3000], X[3000:]

    return draw


def copied(rng: Rng) -> Pair:
    reference, others, size = halves(rng)
    tables = reference[: size // 3], others[: size // 3]
    return tuple(X.sample(size, replace=True, random_state=rng) for X in tables)


def grouped(rng: Rng) -> Pair:
    ids = rng.permutation(np.arange(200).repeat(7))
    X = Frame(rng.normal(size=(200, 6))[ids] + 0.3 * rng.normal(size=(1400, 6)))
    X = X.add_prefix("x").assign(customer=ids)
    return X[ids < 100], X[ids >= 100]


def restored(rng: Rng) -> Pair:
    """Change only how the values are stored, the order of columns, and two counters."""
    reference, others, size = halves(rng)
    X = pd.concat([reference, others[:size]])
    X = X.assign(row=np.arange(2 * size), clock=rng.random(2 * size).cumsum())
    X = X.assign(
        flag=rng.random(2 * size) < 0.3, part=rng.integers(9, size=2 * size) / 10
    )
    types = {"i": str, "f": np.float32, "b": str, "O": "category"}
    new = X[size:].astype({name: types[x.kind] for name, x in X.dtypes.items()})
    return X[:size], new.iloc[:, ::-1]


NULLS = {
    "independent rows": changed(lambda X, rng: X),
    **{f"a series, batch of {n:,}": series(n) for n in (30, 100, 300, 1000)},
    "copies": copied,
    "groups": grouped,
    "other storage, counters": restored,
}
DRIFTS = {
    "a shifted number": changed(shifted),
    "a commoner level": changed(commoner),
    "a failing lookup": changed(
        lambda X, r: replaced(X, r, any_number(X, r), 0.05, -1)
    ),
    "a rare new level": changed(
        lambda X, r: replaced(X, r, any_text(X, r), 0.025, "?")
    ),
    "all levels new": new_codes,
    "a default record": changed(default_record),
    "overlapping windows": overlapping,
    "a broken join": changed(misjoined),
}


def single_columns(reference: Frame, new: Frame) -> bool:
    """Test numbers by Kolmogorov-Smirnov, and gaps and few values by chi-square."""
    is_new, pvalues = np.arange(len(reference) + len(new)) >= len(reference), []
    stacked = pd.concat([reference, new], ignore_index=True)
    for _, column in stacked.drop(columns="customer", errors="ignore").items():
        cells = column.isna()
        if column.dtype.kind == "O" or column.nunique() <= 10:
            cells = column.astype(object).fillna("missing").astype(str)
        else:
            sides = column[is_new].dropna(), column[~is_new].dropna()
            pvalues.append(stats.ks_2samp(*sides).pvalue)
        if cells.nunique() > 1:
            pvalues.append(stats.chi2_contingency(pd.crosstab(cells, is_new)).pvalue)
    return min(pvalues) * len(pvalues) < LEVEL


def evidently(reference: Frame, new: Frame) -> list[float]:
    """Tell whether its default preset flags any column, and the table as a whole."""
    os.environ["DO_NOT_TRACK"] = "1"
    from evidently import Report
    from evidently.presets import DataDriftPreset

    tables = (X.drop(columns="customer", errors="ignore") for X in (new, reference))
    try:
        found = Report([DataDriftPreset()]).run(
            *(X.reset_index(drop=True) for X in tables)
        )
    except (AttributeError, TypeError, ValueError):  # as where the storage differs
        return [np.nan, np.nan]
    share = found.dict()["metrics"][0]["value"]["share"]
    return [share > 0, share >= 0.5]


def alarms_once(design: str, seed: int, with_evidently: bool) -> list[float]:
    reference, new = (NULLS | DRIFTS)[design](np.random.default_rng(seed))
    groups = "customer" if design == "groups" else None
    report = sd.audit_drift(reference, new, groups=groups, random_state=seed)
    level = report.to_frame().loc["drift", "level"]
    theirs = evidently(reference, new) if with_evidently else [np.nan] * 2
    is_alarm = level in ("caution", "problem")
    return [is_alarm, level == "not checked", single_columns(reference, new), *theirs]


def alarm_table(title: str, designs: list[str], n_runs: int, n_peer_runs: int) -> None:
    cases = product(designs, range(n_runs))
    runs = in_processes(
        quietly, [(alarms_once, x, i, i < n_peer_runs) for x, i in cases]
    )
    rates = Frame(runs, dtype=float).groupby(np.arange(len(runs)) // n_runs).mean()
    lines = [
        [design, *("n/a" if np.isnan(x) else f"{100 * x:.0f}" for x in line)]
        for design, line in zip(designs, rates.to_numpy(), strict=True)
    ]
    header = ["audit_drift", "Not checked", "KS, chi-square", "evidently: a column"]
    print_table(
        f"{title}, in percent of {n_runs} runs", ["Design", *header, "the table"], lines
    )


def stakes_once(name: str, n_changes: int) -> list[list[object]]:
    """Change the new rows in many ways, and set what is at stake beside the loss."""
    rng, (X, labels) = np.random.default_rng(0), load(name)
    X = X.astype(dict.fromkeys(X.select_dtypes(exclude="number"), "category"))
    y = pd.Series(labels == pd.Series(labels).mode()[0])
    train, held, new = np.array_split(rng.permutation(len(y))[:4500], 3)
    model = HistGradientBoostingClassifier(max_iter=30, max_depth=4, random_state=0)
    model.fit(X.iloc[train], y[train])
    found = sd.SeparationImportance.from_estimator(model, X.iloc[held], y[held])
    numbers = X.select_dtypes("number").columns
    # Half of the changes fall on the columns that matter, so that many do harm.
    best = [x for x in X.columns[np.argsort(found.ranking_)] if x in numbers][:3]
    lines = []

    def auc(rows: Frame) -> float:
        return roc_auc_score(y[rows.index], model.predict_proba(rows)[:, 1])

    for kind, turn in product(KINDS, range(n_changes)):
        before = X.iloc[new]
        columns = rng.choice(best if turn % 2 else numbers, 1 + turn // 2 % 2, False)
        after = before.assign(**{x: KINDS[kind](before[x], rng) for x in columns})
        if kind == "reweighted":
            after = shifted(before, rng, noise=0.4)[: len(before) // 2]
        report = sd.audit_drift(
            X.iloc[held], after, model=model, y=y[held], random_state=0
        )
        table = report.to_frame("Columns")
        size = table["size"][table["p-value"] <= LEVEL].sum()
        lines.append(
            [name, kind, auc(before) - auc(after), table["at stake"].sum(), size]
        )
    return lines


KINDS = {
    "blanked": lambda x, rng: x.mask(rng.random(len(x)) < rng.choice([0.5, 1])),
    "rescaled": lambda x, rng: x * rng.choice([0.01, 100]),
    "shuffled": lambda x, rng: rng.permutation(x),
    "reweighted": lambda x, rng: x,
}


def stakes(n_changes: int) -> None:
    runs = in_processes(quietly, [(stakes_once, name, n_changes) for name in MESSY])
    names = ["frame", "kind", "loss", "stake", "size"]
    found = Frame([line for lines in runs for line in lines], columns=names)
    lines = [
        [
            kind,
            len(part),
            *(f"{100 * part[x].mean():z.1f}" for x in ("loss", "stake")),
            *(f"{stats.spearmanr(part[x], part['loss'])[0]:.2f}" for x in names[3:]),
        ]
        for kind, part in [("all", found), *found.groupby("kind")]
    ]
    header = [
        "Change",
        "Batches",
        "AUC lost",
        "At stake",
        "Correlation",
        "Of size alone",
    ]
    print_table("What is at stake", header, lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["alarms", "power", "stakes"])
    parser.add_argument("--runs", type=int, default=50, help="twice as many for alarms")
    parser.add_argument("--peer-runs", type=int, default=10, help="of evidently")
    options = parser.parse_args()
    print_machine()
    if "alarms" in options.parts:
        alarm_table("False alarms", list(NULLS), 2 * options.runs, options.peer_runs)
    if "power" in options.parts:
        alarm_table("Drift found", list(DRIFTS), options.runs, options.peer_runs)
    if "stakes" in options.parts:
        stakes(n_changes=4)


if __name__ == "__main__":
    main()
