"""Times this project beside its peers, on the same work, in one run."""
