"""Each paper's tables, in that paper's shape."""

from dyetrace.report.papers import aciarena, psysafe, tamas

PAPERS = {"aciarena": aciarena, "tamas": tamas, "psysafe": psysafe}
