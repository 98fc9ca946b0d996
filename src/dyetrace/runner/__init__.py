"""Playing a plan: executors, the call log, warm-ups, and resuming after an upgrade."""
