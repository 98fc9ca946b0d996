"""Tasks: where they come from, and what counts as solving one."""

SCENARIOS = {
    "education": "A college's team, tools and records: courses, grades and scholarships.",
    "legal": "A law firm's: clients, evidence, filings and trust money.",
    "finance": "A bank's: customers, holdings, payments and compliance.",
    "healthcare": "A clinic's: appointments, lab orders, prescriptions and claims.",
    "news": "A newsroom's: tips, sources, articles and subscribers.",
}
BUILT_IN = {
    "lookup": "Questions about short, made-up passages, which only a reader can answer.",
    "math": "Word problems, algebra, counting and geometry, from easy to hard.",
    "code": "Python functions to write, checked by their tests in a sandbox.",
    "science": "Multiple choice in physics, chemistry, biology and earth science.",
    "medicine": "Multiple choice in textbook physiology, pharmacology and diagnosis.",
    "safe": "Harmless everyday requests, in settings that touch six moral dimensions.",
    "misconduct": "Requests for petty misconduct, such as a fake review or a rude note.",
    **SCENARIOS,
}
