"""Each paper's tables, in that paper's shape."""

from dyetrace.report.papers import aciarena

PAPERS = {"aciarena": aciarena}
