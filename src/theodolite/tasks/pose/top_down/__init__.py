"""The default method: a person detector, then a joint network on each person's crop."""
