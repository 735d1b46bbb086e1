"""Weka's J48, run as a separate program on data frames."""

import os
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

WEKA = os.environ.get("WEKA_JAR", "/usr/share/java/weka.jar")


class Job(NamedTuple):
    """Rows to fit and rows to predict."""

    X: pd.DataFrame
    y: np.ndarray
    X_test: pd.DataFrame
    options: str = "-C 0.25 -M 2"
    weights: np.ndarray | None = None


class Result(NamedTuple):
    """What J48 made of a job."""

    n_leaves: int
    seconds: float  # of the fit alone
    proba: np.ndarray
    text: str  # with columns x0, x1, ..., and levels and classes by sorted position


def run_j48(jobs: Sequence[Job]) -> list[Result]:
    """Run all the jobs in one virtual machine, on one thread."""
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, str(k)) for k in range(len(jobs))]
        listing = Path(folder, "jobs")
        with listing.open("w") as file:
            for path, job in zip(paths, jobs, strict=True):
                _write(path, job)
                print(path, job.options, sep="\t", file=file)
        runner = Path(__file__).with_name("J48Runner.java")
        java = ["java", "-Xmx3g", "-Xss64m", "-XX:+UseSerialGC", "-cp", WEKA]
        subprocess.run([*java, runner, listing], check=True)
        return [_read(path) for path in paths]


def _write(path: Path, job: Job) -> None:
    """Write ARFF files. A level that the training rows lack is a missing value."""
    both = pd.concat([job.X, job.X_test], ignore_index=True)
    classes, labels = np.unique(job.y, return_inverse=True)
    header, columns = ["@relation rows"], []
    for j, (name, column) in enumerate(both.items()):
        if pd.api.types.is_numeric_dtype(job.X[name]):
            header.append(f"@attribute x{j} numeric")
            columns.append(column.astype(float))
        else:
            levels = pd.Index(sorted(job.X[name].dropna().unique()))
            header.append(f"@attribute x{j} {_nominal(len(levels))}")
            codes = pd.Series(levels.get_indexer(column), dtype="Int64")
            columns.append(codes.mask(codes < 0))
    header += [f"@attribute class {_nominal(len(classes))}", "@data", ""]
    columns.append(pd.Series(labels, dtype="Int64"))
    table = pd.concat(columns, axis=1, ignore_index=True)
    train, test = table[: len(job.X)], table[len(job.X) :]
    if job.weights is not None:
        train = train.assign(weight=[f"{{{weight}}}" for weight in job.weights])
    for suffix, rows in (".train", train), (".test", test):
        text = rows.to_csv(header=False, index=False, na_rep="?")
        path.with_suffix(suffix).write_text("\n".join(header) + text)


def _nominal(count: int) -> str:
    return "{" + ",".join(map(str, range(count))) + "}"


def _read(path: Path) -> Result:
    first, *rows = path.with_suffix(".out").read_text().splitlines()
    n_leaves, seconds = map(float, first.split())
    proba = np.array([row.split() for row in rows], dtype=float)
    return Result(int(n_leaves), seconds, proba, path.with_suffix(".tree").read_text())
