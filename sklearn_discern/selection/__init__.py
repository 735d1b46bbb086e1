"""Forward selection of features.

A *feature* is one or more columns of X that enter together. `_data` reads X and encodes
it as z-scores, and `_column_statistics` has their moments and tests. `_search` adds
features one at a time, as one of the three criteria ranks them. `_cv_results` repeats
that search in each fold, and `_optimism` corrects the held-out score. `_false_picks`
tests each column by itself, and `_effects` describes it. The two selectors call these,
and `_report` prints the results.
"""
