"""Dask collections and memory maps, on a real cluster of two local processes."""

import multiprocessing
import os
import signal
import tracemalloc
from contextlib import contextmanager
from functools import partial
from itertools import product
from multiprocessing import forkserver

import cloudpickle
import dask
import dask.array as da
import dask.dataframe as dd
import joblib
import numpy as np
import pandas as pd
import pytest
from dask.callbacks import Callback
from dask.sizeof import sizeof
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import load_wine
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

import sklearn_discern as sd
from sklearn_discern._input import sampling
from sklearn_discern.datasets import make_overlapping_features

X, y = load_wine(return_X_y=True)  # sorted by class, so most chunks lack one
FUNCTIONS = [
    sd.did_score,
    sd.adjusted_did_score,
    sd.did_samples,
    sd.did_classif,
    sd.adjusted_did_classif,
    sd.fisher_ratio_classif,
]
ESTIMATORS = [sd.DIDScorer, sd.StructureMatrixImportance]
LAYOUTS = {
    "uneven": lambda X: da.from_array(X, chunks=((1, 0, 100, 77), -1)),
    "by column": lambda X: da.from_array(X, chunks=(-1, 5)),
    "unknown sizes": lambda X: da.from_array(X, 90)[da.ones(178, chunks=90) > 0],
    "frame": lambda X: dd.from_pandas(pd.DataFrame(X).add_prefix("c"), npartitions=3),
    "sparse": lambda X: da.from_array(X, (70, -1)).map_blocks(sparse.csr_matrix),
}
PATIENCE = 120  # seconds


@pytest.fixture(autouse=True)
def no_hanging():
    """Fail a test that waits for ever, where the system has alarms."""
    if not hasattr(signal, "SIGALRM"):
        yield
        return
    before = signal.signal(signal.SIGALRM, lambda *_: pytest.fail("The test hangs."))
    signal.alarm(PATIENCE)
    yield
    signal.alarm(0)
    signal.signal(signal.SIGALRM, before)


@pytest.fixture(autouse=True)
def one_thread():
    """Spare small graphs the cost of a pool, unless a test asks for the cluster."""
    with dask.config.set(scheduler="sync"):
        yield


@contextmanager
def local_cluster(**options):
    # Else the cluster may close a worker that is still restarting.
    settings = {"distributed.deploy.lost-worker-timeout": "1h"}
    if "forkserver" in multiprocessing.get_all_start_methods():
        # The libraries are then imported once, and not by every worker.
        forkserver.set_forkserver_preload(
            ["distributed", "dask.array", "dask.dataframe", "sklearn_discern"]
        )
        forkserver.ensure_running()
        settings["distributed.worker.multiprocessing-method"] = "forkserver"
    options |= {"host": "127.0.0.1", "threads_per_worker": 1}
    options["scheduler_kwargs"] = {"dashboard": False}
    options["dashboard_address"] = "127.0.0.1:0"  # even None would claim a fixed port
    with (
        dask.config.set(settings),
        LocalCluster(processes=True, **options) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture(scope="module")
def cluster():
    with local_cluster(n_workers=2) as client:
        yield client


@pytest.fixture
def client(cluster):
    with cluster.as_current(), dask.config.set(scheduler="dask.distributed"):
        yield cluster


def get_through_pickle(graph, keys, **_):
    """Compute a copy of the tasks, as a cluster would, without the cost of one."""
    return dask.get(cloudpickle.loads(cloudpickle.dumps(graph)), keys)


def assert_same_fit(actual, expected):
    for name, value in vars(expected).items():
        if name.endswith("_") and np.asarray(value).dtype.kind in "fib":
            assert_allclose(getattr(actual, name), value, 1e-8, 1e-12, err_msg=name)


@pytest.mark.parametrize(
    ("function", "layout"),
    [
        *product(FUNCTIONS, ["uneven", "sparse"]),
        (sd.did_samples, "by column"),
        (sd.did_classif, "unknown sizes"),
        (sd.adjusted_did_score, "frame"),
    ],
)
def test_functions_equal_the_in_memory_ones(function, layout):
    holed = np.where(np.random.default_rng(0).random(X.shape) < 0.1, np.nan, X)
    weights = np.arange(len(y)) % 3
    lazy = da.from_array(y, chunks=50), da.from_array(weights, chunks=33)
    actual = function(LAYOUTS[layout](holed), lazy[0], sample_weight=lazy[1])
    assert_allclose(actual, function(holed, y, sample_weight=weights), rtol=1e-9)


def test_many_classes_in_sorted_chunks_equal_the_in_memory_result():
    rng = np.random.default_rng(0)
    y = np.arange(8000) % 30
    X = rng.normal(size=(len(y), 2)) + y[:, None] / 10
    order = np.argsort(y)  # which makes each block long enough to sort
    lazy = sd.adjusted_did_classif(da.from_array(X[order], (3000, -1)), y[order])
    assert_allclose(lazy, sd.adjusted_did_classif(X, y), rtol=1e-12)


@pytest.mark.parametrize(
    ("kind", "layout"),
    [
        (sd.DIDScorer, "sparse"),
        (sd.StructureMatrixImportance, "sparse"),
        (sd.StructureMatrixImportance, "by column"),
        (sd.StructureMatrixImportance, "unknown sizes"),
    ],
)
def test_estimators_equal_the_in_memory_ones(kind, layout):
    assert_same_fit(kind().fit(LAYOUTS[layout](X), y), kind().fit(X, y))


@pytest.mark.usefixtures("client")
def test_a_frame_on_a_cluster_gives_the_in_memory_result():
    kind, labels = sd.StructureMatrixImportance, dd.from_pandas(pd.Series(y), 2)
    assert_same_fit(kind().fit(LAYOUTS["frame"](X), labels), kind().fit(X, y))


@pytest.mark.parametrize(
    ("metric", "width"),
    [("standardized", 5), ("discriminant", 5), ("discriminant", 80)],
)
def test_metrics_and_samples_survive_pickling(metric, width):
    X, y = make_overlapping_features(60, separations=[1] * width, random_state=0)
    options = {"metric": metric, "sample_size": 0.5, "random_state": 0}
    with dask.config.set(scheduler=get_through_pickle):
        lazy = sd.adjusted_did_score(da.from_array(X, chunks=(35, -1)), y, **options)
    assert lazy == pytest.approx(sd.adjusted_did_score(X, y, **options))


def test_parquet_files_are_sampled_without_being_held(tmp_path, monkeypatch):
    monkeypatch.setattr(sampling, "SAMPLE_ROWS", 2000)
    frame = pd.DataFrame(np.random.default_rng(0).random((5000, 40))).add_prefix("c")
    frame["text"] = np.where(frame["c0"] > 0.5, "high", None)
    frame["y"] = frame["c1"] > 0.8
    frame.to_parquet(tmp_path / "0.parquet")
    for i in range(1, 30):
        os.link(tmp_path / "0.parquet", tmp_path / f"{i}.parquet")
    table, held = dd.read_parquet(tmp_path), []

    def count_bytes(key, result, graph, state, worker):
        held.append(sum(map(sizeof, state["cache"].values())))

    with Callback(posttask=count_bytes):
        selector = sd.DiscernibilitySelector(1, random_state=0)
        selector.fit(table.drop(columns="y"), table["y"], groups=table["c2"])
    assert list(selector.get_feature_names_out()) == ["c1"]
    assert max(held) < 5 * sizeof(frame)


def test_a_worker_may_die_part_way(client, tmp_path):
    kind, marker = sd.DIDScorer, tmp_path / "died"

    def die_once(block, block_id=None):
        visits = tmp_path / f"visits{block_id[0]}"
        if block_id[0] == 2 and visits.exists() and not marker.exists():
            marker.touch()
            os._exit(1)
        visits.touch()
        return block

    lazy = da.from_array(X, (60, -1)).map_blocks(die_once, meta=np.empty((0, 0)))
    assert_same_fit(kind().fit(lazy, y), kind().fit(X, y))
    assert marker.exists()
    client.wait_for_workers(2, timeout=60)


def test_resampling_runs_under_the_dask_backend(client):
    inspectors = {
        "lda": sd.StructureMatrixImportance(),
        "tree": sd.TreeBenefitImportance(random_state=0),
    }
    test = partial(sd.adjusted_did_test, X, y, n_permutations=4, random_state=0)
    study = partial(
        sd.compare_importances, X, y, inspectors=inspectors, cv=2, random_state=0
    )
    with joblib.parallel_config(backend="dask", client=client):
        remote_test, remote_study = test(n_jobs=2), study(n_jobs=2, verbose=1)
    assert_allclose(remote_test, test())
    assert_allclose(remote_study.importances, study().importances, atol=1e-6)


class Counted:
    """An array that records the size of every read."""

    def __init__(self, values):
        self.values, self.reads = values, []
        self.shape, self.dtype, self.ndim = values.shape, values.dtype, values.ndim

    def __getitem__(self, index):
        self.reads.append(self.values[index].size)
        return self.values[index]


@pytest.mark.parametrize(
    ("work", "passes"),
    [
        (sd.did_classif, 3),
        (sd.adjusted_did_classif, 4),
        (sd.adjusted_did_score, 2),
        (sd.DIDScorer().fit, 8),
        (sd.StructureMatrixImportance().fit, 4),
    ],
)
def test_x_is_read_in_a_fixed_number_of_passes(work, passes):
    source = Counted(np.random.default_rng(0).random(X.shape))
    work(da.from_array(source, chunks=(60, -1), name=False), y)
    # The search for extreme values reads the first chunk once more.
    assert sum(source.reads) - passes * X.size in (0, 60 * X.shape[1])
    assert max(source.reads) == 60 * X.shape[1]


@pytest.mark.parametrize("kind", ESTIMATORS)
def test_transform_stays_lazy(kind):
    source = Counted(X)
    lazy = da.from_array(source, chunks=(50, -1), name=False)
    selector = kind(n_features_to_select=3).set_output(transform="pandas")
    assert isinstance(selector.fit_transform(lazy, y), da.Array)
    source.reads.clear()
    selected = selector.transform(lazy)
    assert not any(source.reads)
    assert_array_equal(selected, X[:, selector.support_])

    frame = LAYOUTS["frame"](X)
    selected = selector.fit_transform(frame, y)
    assert isinstance(selected, dd.DataFrame)
    assert list(selected.columns) == list(selector.get_feature_names_out())
    with pytest.raises(ValueError, match="same order"):
        selector.transform(frame[list(frame.columns[::-1])])


def test_a_frozen_lda_and_its_scores_stay_lazy():
    lazy, model = da.from_array(X, chunks=50), LinearDiscriminantAnalysis().fit(X, y)
    report = sd.StructureMatrixImportance.from_estimator(model, lazy, y)
    scores = report.canonical_scores(lazy)
    assert isinstance(scores, da.Array)
    assert_allclose(scores, report.canonical_scores(X))


def test_bad_values_in_a_chunk_are_refused_by_name():
    frame = pd.DataFrame(X).add_prefix("c")
    frame.loc[170, "c3"] = np.inf
    with pytest.raises(ValueError, match="infinity in column 'c3'"):
        sd.did_score(dd.from_pandas(frame, npartitions=3), y)
    with pytest.raises(ValueError, match="'c3' of X holds text"):
        sd.did_score(dd.from_pandas(frame.assign(c3="a"), npartitions=3), y)


@pytest.mark.parametrize(
    "work",
    [
        sd.sid_score,
        sd.hid_samples,
        sd.afdr_classif,
        sd.kernel_separability_score,
        sd.adjusted_did_test,
        sd.StepwiseWilksSelector().fit,
        sd.TreeBenefitImportance().fit,
        sd.PositionalSensitivity().fit,
        sd.BidirectionalMLPClassifier().fit,
        sd.StructureMatrixImportance(LinearDiscriminantAnalysis()).fit,
    ],
)
def test_the_rest_refuse_without_reading(work):
    source = Counted(X)
    with pytest.raises(TypeError, match=r"Dask.*compute\(\)"):
        work(da.from_array(source, chunks=50, name=False), y)
    assert not any(source.reads)


@pytest.mark.parametrize(("kind", "order"), list(zip(ESTIMATORS, "CF", strict=True)))
def test_a_memory_map_is_not_loaded(kind, order, tmp_path):
    rng = np.random.default_rng(0)
    values = np.asarray(rng.random((200_000, 100), dtype=np.float32), order=order)
    np.save(tmp_path / "X.npy", values)
    mapped, labels = np.load(tmp_path / "X.npy", mmap_mode="r"), values[:, 0] > 0.5
    tracemalloc.start()
    fitted = kind().fit(mapped, labels)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert fitted.ranking_[0] == 1
    assert peak < 0.3 * values.nbytes


REORDER = {
    "as read": lambda table: table,
    "shuffle": lambda table: table.shuffle("tied"),
    "sort": lambda table: table.sort_values("tied"),
    "repartition": lambda table: table.sort_values("tied").repartition(npartitions=2),
    "index": lambda table: table.set_index("tied"),
    "merge": lambda table: table.merge(table[["key"]], on="key", broadcast=False),
}


@pytest.mark.parametrize(
    ("reorder", "source"),
    [
        *product(["sort", "repartition", "merge"], ["parquet"]),
        *product(["as read", "shuffle", "index"], ["memory"]),
    ],
)
def test_rows_keep_their_labels_and_weights_after_a_shuffle(reorder, source, tmp_path):
    rng = np.random.default_rng(0)
    weights, tied = rng.integers(1, 9, (2, len(y)))
    frame = pd.DataFrame(X[:, :3]).add_prefix("c")
    frame = frame.assign(y=y, weight=weights, tied=tied, key=rng.permutation(len(y)))
    table = dd.from_pandas(frame, npartitions=3)
    if source == "parquet":
        table.to_parquet(tmp_path)
        table = dd.read_parquet(tmp_path)
    table = REORDER[reorder](table)
    with dask.config.set(scheduler="threads"):  # whose tasks end in any order
        scores = sd.did_classif(
            table[["c0", "c1", "c2"]], table["y"], sample_weight=table["weight"]
        )
    assert_allclose(scores, sd.did_classif(X[:, :3], y, sample_weight=weights))


@pytest.mark.parametrize(
    ("dtype", "label"),
    [("int64", ["y"]), ("Int64", "y"), ("category", ["y"]), ("string", "y")],
)
def test_a_filtered_frame_with_gaps_gives_the_in_memory_result(dtype, label):
    frame = pd.DataFrame(X[:, :3], dtype="Float64").add_prefix("c").assign(y=y)
    frame.iloc[::7, 1] = pd.NA
    table = dd.from_pandas(frame, npartitions=4).astype({"y": dtype})
    table = table[table["y"].astype(int) > 0]  # which empties a partition
    actual = sd.did_samples(table.drop(columns="y"), table[label])
    frame = frame[y > 0].astype({"y": dtype})
    assert_allclose(actual, sd.did_samples(frame.drop(columns="y"), frame[label]))


def small_frame():
    rng = np.random.default_rng(0)
    return pd.DataFrame({"a": X[:, 0], "y": y, "key": rng.integers(9, size=len(y))})


def test_a_frame_cut_by_its_index_gives_the_in_memory_result():
    frame = small_frame()
    table, cut = dd.from_pandas(frame, npartitions=20).loc[10:150], frame.loc[10:150]
    expected = sd.did_classif(cut[["a"]], cut["y"])
    assert_allclose(sd.did_classif(table[["a"]], table["y"]), expected)


def test_an_array_of_unknown_width_is_refused():
    lazy = da.from_array(X, chunks=(90, 5))[:, da.ones(X.shape[1], chunks=5) > 0]
    with pytest.raises(ValueError, match="columns is unknown.*compute_chunk_sizes"):
        sd.did_score(lazy, y)


@pytest.mark.parametrize("array", ["X", "y"])
@pytest.mark.parametrize("state", ["as read", "shuffled", "persisted"])
def test_an_array_taken_from_a_frame_is_aligned_or_refused(state, array):
    table = dd.from_pandas(small_frame(), npartitions=3)
    if state != "as read":
        table = table.shuffle("key")
    if state == "persisted":
        table = table.persist()
    features = table[["a"]].to_dask_array() if array == "X" else table[["a"]]
    labels = table.y.values if array == "y" else table.y
    if state == "shuffled":
        with pytest.raises(ValueError, match="shuffled.*persist that whole frame"):
            sd.did_classif(features, labels)
    else:
        assert_allclose(sd.did_classif(features, labels), sd.did_classif(X[:, :1], y))


def read_all(X, y):
    return sd.did_classif(X, y)[0]


def read_a_sample(X, y):
    sample = sampling.sample_if_lazy(X, y)
    return sd.did_classif(sample.X, sample.y)[0]


@pytest.mark.parametrize("read", [read_all, read_a_sample])
def test_labels_in_the_order_that_from_pandas_has_undone_are_refused(read):
    frame = small_frame().sample(frac=1, random_state=0)
    expected = read_all(frame[["a"]], frame.y)
    for data in frame, frame.set_axis(frame.index.astype(str).astype(object)):
        with pytest.raises(ValueError, match="the index of X in another order"):
            read(dd.from_pandas(data[["a"]], npartitions=3), data.y)
        unsorted = dd.from_pandas(data[["a"]], npartitions=3, sort=False)
        assert read(unsorted, data.y) == pytest.approx(expected)


@pytest.mark.parametrize("read", [read_all, read_a_sample])
@pytest.mark.parametrize("apart", ["nothing", "X persisted", "y computed", "y array"])
@pytest.mark.parametrize("reorder", ["sort", "merge", "disk", "disk merge"])
def test_rows_never_meet_the_wrong_labels(reorder, apart, read):
    frame = small_frame().assign(tied=np.arange(len(y)) % 2)
    table = dd.from_pandas(frame, npartitions=4)
    keys = dd.from_pandas(pd.DataFrame({"key": range(9)}), npartitions=2)
    merge = partial(table.merge, keys, on="key", broadcast=False)
    table = {
        "sort": lambda: table.sort_values("tied"),
        "merge": merge,
        "disk": lambda: table.shuffle("key", shuffle_method="disk"),
        "disk merge": lambda: merge(shuffle_method="disk"),
    }[reorder]()
    features = table[["a"]].persist() if apart == "X persisted" else table[["a"]]
    labels = table.y.compute() if apart.startswith("y") else table.y
    try:
        outcome = read(features, np.array(labels) if apart == "y array" else labels)
    except ValueError as error:
        outcome = str(error)
    if isinstance(outcome, str):
        assert "persist that whole frame" in outcome
        assert apart != "nothing" or "disk" in reorder
    else:
        assert outcome == pytest.approx(read_all(frame[["a"]], frame.y))


def test_groups_in_another_order_are_refused():
    frame = small_frame()
    table, groups = dd.from_pandas(frame, npartitions=2), frame.key[::-1]
    for work in sd.adjusted_did_score, sd.DIDScorer().fit:
        with pytest.raises(ValueError, match="the index of X in another order"):
            work(table[["a"]], table.y, groups=groups)


def test_the_report_finds_the_copies_that_it_finds_in_memory():
    rows = np.r_[: len(y), :60]
    notes = [
        sd.StructureMatrixImportance().fit(data, y[rows]).summary().notes
        for data in (X[rows], LAYOUTS["frame"](X[rows]))
    ]
    assert any("include copies" in note for note in notes[0])
    assert notes[0] == notes[1]


def test_tables_that_are_sorted_apart_are_taken_if_their_indexes_agree():
    frame = small_frame().assign(id=np.random.default_rng(0).permutation(len(y)))
    features = dd.from_pandas(frame[["id", "a"]], npartitions=3).set_index("id")
    labels = dd.from_pandas(frame[["id", "y"]], npartitions=2).set_index("id").y
    assert read_all(features, labels) == pytest.approx(read_all(X[:, :1], y))


@pytest.mark.parametrize("name", ["target", "key", "index"])
def test_no_name_of_a_column_or_a_task_is_special(name):
    def read_p2p_loans(block):
        return block

    frame = pd.DataFrame({"a": X[:, 0], name: y})
    table = dd.from_pandas(frame, npartitions=2).persist()
    loans = da.from_array(X[:, :1], 90).map_blocks(read_p2p_loans)
    for features in table[["a"]], loans:
        assert read_all(features, table[name]) == pytest.approx(read_all(X[:, :1], y))


@pytest.mark.parametrize("known", [True, False])
def test_a_category_of_numbers_is_read_as_in_memory(known):
    frame = small_frame()[["key", "a"]]
    stored = frame.astype({"key": "category"})
    table = dd.from_pandas(stored if known else frame, npartitions=3)
    table = table if known else table.astype({"key": "category"})
    assert_allclose(sd.did_classif(table, y), sd.did_classif(stored, y))


def test_rows_that_change_between_passes_are_refused():
    rng = np.random.default_rng(0)
    unstable = da.from_array(X, (60, -1)).map_blocks(rng.permutation, dtype=float)
    with pytest.raises(ValueError, match="another order.*persist"):
        sd.did_score(unstable, y)


def test_masked_entries_are_missing():
    masked = da.ma.masked_greater(da.from_array(X, (60, -1)), 1000)
    expected = sd.did_classif(np.where(X > 1000, np.nan, X), y)
    assert_allclose(sd.did_classif(masked, y), expected)
