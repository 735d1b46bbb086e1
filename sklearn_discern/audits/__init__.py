"""One call that audits a table, a model or a new batch, and says what it found."""
