"""What any classifier relies on, from its predictions alone.

All three tools ask a model about rows that mix the values of two of the user's rows.
`_walks.py` makes those rows, and is the place to start reading.

- `SeparationImportance` (`_importance.py`) chooses rows in `_sampling.py`, turns the
  walks into Shapley values in `_shares.py`, `_errors.py` and `_effects.py`, and writes
  its tables in `_report.py`. Its own model is in `_default_model.py`.
- `explain_rows` (`_explanation.py`) has its mathematics in `_contributions.py`.
- `find_interactions` (`_interactions.py`) has its mathematics in `_pairs.py`.

Each of these words has one meaning here:

column, feature
    A column of X; and one column, or several that `feature_groups` has joined.
    `column_features`, of shape (n_columns,), numbers the feature of each column.
groups, case
    The user's `groups` of rows, such as patients; and a set of rows that count as one
    independent observation, because they share a group or copy one another.
walk, donor, step
    A walk turns one row, the donor, into another. Each of its steps replaces one
    feature. The mean change at a feature's step, in random orders, is a Shapley value.
response
    What is measured at a row: the model's probabilities, or their log-odds.
"""
