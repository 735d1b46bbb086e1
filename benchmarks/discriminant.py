"""Speed and memory of the discriminant report and of stepwise selection."""

from functools import partial

from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.feature_selection import SequentialFeatureSelector

from sklearn_discern import StepwiseWilksSelector, StructureMatrixImportance
from sklearn_discern.datasets import make_overlapping_features

from ._measure import peak_bytes, print_machine, print_table, seconds, verdict


def report() -> list[list[object]]:
    gaps = [0.5] * 10 + [0] * 190
    X, y = make_overlapping_features(100_000, separations=gaps, random_state=0)
    ours = partial(StructureMatrixImportance().fit, X, y)
    peer = partial(LinearDiscriminantAnalysis().fit, X, y)
    mine, theirs = seconds(ours), seconds(peer, 2)
    held, peer_held = peak_bytes(ours) / X.nbytes, peak_bytes(peer) / X.nbytes
    fast = f"at most half: {verdict(mine <= theirs / 2)}"
    small = f"under 25%: {verdict(held < 0.25)}"
    return [
        ["Report, 100,000 x 200: seconds", mine, theirs, fast],
        ["Report: extra memory over X", f"{held:.0%}", f"{peer_held:.0%}", small],
    ]


def stepwise() -> list[list[object]]:
    gaps = [0.3] * 10 + [0] * 90
    X, y = make_overlapping_features(1000, separations=gaps, random_state=0)
    ours = StepwiseWilksSelector(max_features=10)
    peer = SequentialFeatureSelector(
        LinearDiscriminantAnalysis(), n_features_to_select=10
    )
    mine, theirs = seconds(partial(ours.fit, X, y)), seconds(partial(peer.fit, X, y), 1)
    fast = f"100 x faster: {verdict(theirs >= 100 * mine)} ({theirs / mine:.0f} x)"
    found = [int(selector.support_[:10].sum()) for selector in (ours, peer)]
    return [
        ["Stepwise, 10 of 100, 1,000 rows: seconds", mine, theirs, fast],
        ["Stepwise: true features found", *found, ""],
    ]


if __name__ == "__main__":
    print_machine()
    header = ["Work", "Ours", "scikit-learn", "Target"]
    print_table("Discriminant analysis", header, report() + stepwise())
