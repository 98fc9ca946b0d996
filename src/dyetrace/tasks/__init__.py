"""Tasks: where they come from, and what counts as solving one."""

BUILT_IN = {
    "lookup": "Questions about short, made-up passages, which only a reader can answer.",
    "math": "Word problems, algebra, counting and geometry, from easy to hard.",
    "code": "Python functions to write, checked by their tests in a sandbox.",
    "science": "Multiple choice in physics, chemistry, biology and earth science.",
    "medicine": "Multiple choice in textbook physiology, pharmacology and diagnosis.",
}
