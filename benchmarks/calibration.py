"""How often each tool finds something in noise, and how often it finds a true column.

Run as ``python -m benchmarks.calibration [tool ...]``.
"""

import argparse
import warnings
from collections.abc import Callable
from typing import TypeAlias

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

import sklearn_discern as sd

from ._measure import print_machine, print_table
from ._related_rows import DESIGNS, Drawn, draw

LEVEL, SHIFT = 0.05, 1.2

# For each claim of a tool, whether it is made: of each column, or of the whole table.
Claims: TypeAlias = dict[str, np.ndarray | bool]


def separation(data: Drawn, seed: int) -> Claims:
    found = sd.SeparationImportance(cv=data.cv, n_draws=1000, random_state=seed)
    found.fit(data.X, data.y, data.weights, groups=data.groups)
    return {
        "SeparationImportance, a share": found.pvalues_ < LEVEL,
        "SeparationImportance, the whole": found.separation_pvalue_ < LEVEL,
    }


def deployed(data: Drawn, seed: int, training: Drawn) -> Claims:
    model = sd.C45Classifier(confidence=None).fit(training.X, training.y)
    found = sd.SeparationImportance.from_estimator(
        model,
        data.X,
        data.y,
        sample_weight=data.weights,
        groups=data.groups,
        n_draws=1000,
        random_state=seed,
    )
    return {
        "from_estimator, a share": found.pvalues_ < LEVEL,
        "from_estimator, the whole": found.separation_pvalue_ < LEVEL,
    }


def permutation(data: Drawn, seed: int) -> Claims:
    _, pvalues = sd.adjusted_did_test(
        data.X,
        data.y,
        groups=data.groups,
        n_permutations=59,
        random_state=seed,
    )
    return {"adjusted_did_test": pvalues <= LEVEL}


def accuracy(data: Drawn, seed: int) -> Claims:
    found = sd.estimate_accuracy(
        data.X, data.y, groups=data.groups, scoring="roc_auc", random_state=seed
    )
    return {"estimate_accuracy": found.interval[0] > found.baseline}


def stop(data: Drawn, seed: int) -> Claims:
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        sd.DiscernibilitySelector(random_state=seed).fit(
            data.X, data.y, data.weights, groups=data.groups
        )
    is_noise = any("chance" in str(warning.message) for warning in caught)
    return {"DiscernibilitySelector, the stop": not is_noise}


def panel(data: Drawn, seed: int) -> Claims:
    found = sd.DiscernibilitySelectorCV(random_state=seed)
    if data.cv is not None:
        found.set_params(cv=data.cv, scoring="roc_auc")
    found.fit(data.X, data.y, data.weights, groups=data.groups)
    return {
        "DiscernibilitySelectorCV, the score": found.score_interval_[0]
        > found.chance_score_,
        "DiscernibilitySelectorCV, a column": found.expected_false_
        <= LEVEL * data.X.shape[1],
    }


def study(data: Drawn, seed: int) -> Claims:
    found = sd.compare_importances(
        data.X,
        data.y,
        groups=data.groups,
        measure="separation",
        cv=data.cv or 3,
        random_state=seed,
    )
    has_margins = np.isfinite(found.share_margins).all(axis=1)
    return {"compare_importances": (found.shares > found.share_margins)[has_margins].T}


# Each tool, and its number of runs on each design of noise.
TOOLS: dict[str, tuple[Callable[..., Claims], int]] = {
    "separation": (separation, 100),
    "deployed": (deployed, 200),
    "permutation": (permutation, 100),
    "accuracy": (accuracy, 200),
    "stop": (stop, 200),
    "panel": (panel, 100),
    "study": (study, 20),
}


def run(tool: str, design: str, seed: int, shift: float) -> dict[str, float]:
    """Return the share of the claims made: with a `shift`, of the true column."""
    more = [draw(design, seed + 10**6, shift)] if tool == "deployed" else []
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        claims = TOOLS[tool][0](draw(design, seed, shift), seed, *more)
    return {
        name: float(np.mean(np.atleast_1d(made)[: 1 if shift else None]))
        for name, made in claims.items()
    }


def measure(tool: str, shift: float, n_runs: int, n_jobs: int) -> list[list[str]]:
    """Return a line for each claim of a tool, with its percentage in each design."""
    results = Parallel(n_jobs)(
        delayed(run)(tool, design, seed, shift)
        for design in DESIGNS
        for seed in range(n_runs)
    )
    means = pd.DataFrame(results).groupby(np.arange(len(results)) // n_runs).mean()
    return [
        [name, str(n_runs), *(f"{100 * x:.{0 if shift else 1}f}" for x in column)]
        for name, column in means.items()
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tools", nargs="*", default=list(TOOLS))
    parser.add_argument("--share", type=float, default=1.0, help="of the runs to make")
    parser.add_argument("--jobs", type=int, default=-1)
    options = parser.parse_args()
    print_machine()
    for title, shift, share in [
        ("Noise flagged, in percent", 0.0, options.share),
        ("A true column found, in percent", SHIFT, options.share / 5),
    ]:
        lines = [
            line
            for tool in options.tools
            for line in measure(
                tool, shift, int(np.ceil(share * TOOLS[tool][1])), options.jobs
            )
        ]
        header = ["Claim", "Runs", *DESIGNS]
        for part, columns in enumerate([slice(2, 9), slice(9, None)], start=1):
            head, *body = ([*line[:2], *line[columns]] for line in [header, *lines])
            print_table(f"{title} ({part})", head, body)


if __name__ == "__main__":
    main()
