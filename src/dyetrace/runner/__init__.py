"""From an experiment to stored episodes: experiment, catalogue, plan, execution, store."""
