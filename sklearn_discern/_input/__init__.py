"""The one input layer: checks of data, labels, weights and options."""
