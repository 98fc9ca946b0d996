"""Tasks: where they come from, and what counts as solving one."""

BUILT_IN = {"lookup": "Questions about short, made-up passages, which only a reader can answer."}
