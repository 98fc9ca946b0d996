"""Analyses built on runs, such as `check`, `compare`, `explain`, `evolve` and `rescore`."""
