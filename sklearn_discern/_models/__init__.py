"""The user's model, read once, and the base of the estimators that inspect it."""
