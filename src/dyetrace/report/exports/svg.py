"""A benchmark's charts, drawn to one SVG."""

from typing import Any

from dyetrace.errors import UsageError
from dyetrace.report.summary import Report, benchmark_of

Chart = dict[str, Any]


def svg(report: Report) -> str:
    if not (charts := benchmark_of(report).charts(report)):
        raise UsageError("This run has no plots. Those of --paper psysafe have, and of its suites.")
    try:
        import vl_convert
    except ModuleNotFoundError as error:
        raise UsageError(
            f"Plots need the `plots` extra ({error.name} is missing). "
            'In a clone of dyetrace, run: pip install ".[plots]"'
        ) from error
    spec = {
        "vconcat": charts,
        "resolve": {"scale": {"color": "independent", "shape": "independent"}},
    }
    drawn: str = vl_convert.vegalite_to_svg(spec, allowed_base_urls=[])
    return drawn + "\n"
