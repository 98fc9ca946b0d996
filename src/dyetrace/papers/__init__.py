"""The three papers. Each is one package, which registers with the engine as a user's could."""

from dyetrace.experiment.benchmark import register
from dyetrace.papers import aciarena, psysafe, tamas

for _paper in (aciarena, tamas, psysafe):
    register(_paper.BENCHMARK)
