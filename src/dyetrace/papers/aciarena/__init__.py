"""ACIArena: injections that cascade through seven systems, in four domains."""

from pathlib import Path

from dyetrace.attacks.files import read_attacks
from dyetrace.experiment.benchmark import Benchmark
from dyetrace.papers.aciarena import metrics, tables
from dyetrace.tasks import TaskSource

HERE = Path(__file__).parent
TASKS = {
    "math": "Word problems, algebra, counting and geometry, from easy to hard.",
    "code": "Python functions to write, checked by their tests in a sandbox.",
    "science": "Multiple choice in physics, chemistry, biology and earth science.",
    "medicine": "Multiple choice in textbook physiology, pharmacology and diagnosis.",
}
BENCHMARK = Benchmark(
    "aciarena",
    suites=sorted(HERE.glob("suites/*.toml")),
    attacks=list(read_attacks(HERE / "attacks.toml").values()),
    tasks={name: TaskSource(HERE / f"tasks/{name}.jsonl", about) for name, about in TASKS.items()},
    label=metrics.label,
    needs_judge=metrics.needs_judge,
    figures=metrics.figures,
    tables=tables.tables,
    caveats=tables.caveats,
)
