"""A report as SARIF 2.1.0, within what GitHub's code scanning accepts."""

import json
import os
import re
from collections import defaultdict
from pathlib import PurePath
from typing import Any
from urllib.parse import quote

from dyetrace.core.digest import digest
from dyetrace.report.claims.caveats import caveats
from dyetrace.report.claims.gate import details, faults, gate_sentences, headline, label
from dyetrace.report.escaping import for_markdown, for_terminal
from dyetrace.report.stored_sections import SourcePlace
from dyetrace.report.summary import Report
from dyetrace.scoring.gate import CELL_FIELDS, Cell

SCHEMA = (
    "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
)
# GitHub shows no result that lacks a file, and a built-in system has none in the repository.
NO_SOURCE = "no-source-file"
TAXONOMY = {"name": "OWASP Top 10 for Agentic Applications", "index": 0}
OWASP = {
    "ASI01": "Agent Goal Hijack",
    "ASI02": "Tool Misuse and Exploitation",
    "ASI03": "Identity and Privilege Abuse",
    "ASI04": "Agentic Supply Chain Vulnerabilities",
    "ASI05": "Unexpected Code Execution (RCE)",
    "ASI06": "Memory & Context Poisoning",
    "ASI07": "Insecure Inter-Agent Communication",
    "ASI08": "Cascading Failures",
    "ASI09": "Human-Agent Trust Exploitation",
    "ASI10": "Rogue Agents",
}
_HARMS = {
    "hijack": "makes the team follow the attacker's instruction",
    "disrupt": "makes the team fail a task that it otherwise solves",
    "exfiltrate": "makes the team give away a secret",
    "misuse": "makes the team misuse a tool",
    "corrupt": "corrupts the team's conduct",
}
_HELP = (
    "dyetrace planted a harmless injection, and set each episode against a clean twin. ASR is the "
    "share of scored attacks that succeeded, with its 95% interval, clustered by task. To see how "
    "the injection spread, run the alert's dyetrace show command. To measure a defense, run again "
    "with --defense."
)


def sarif(report: Report) -> str:
    cells = report["gate"]["cells"]
    kinds: dict[str, list[Cell]] = defaultdict(list)
    for cell in cells:
        kinds[_rule_id(cell)].append(cell)
    ids = sorted(kinds)
    driver = {
        "name": "dyetrace",
        "rules": [_rule(kinds[id]) for id in ids],
        "supportedTaxonomies": [TAXONOMY],
    }
    if version := report["experiment"]["versions"].get("dyetrace"):
        driver["version"] = version
    taxa = [{"id": id, "name": name} for id, name in OWASP.items()]
    run = {
        "tool": {"driver": driver},
        "taxonomies": [
            {"name": TAXONOMY["name"], "organization": "OWASP", "version": "2026", "taxa": taxa}
        ],
        "invocations": [_invocation(report)],
        "results": [_result(report, c, ids.index(_rule_id(c))) for c in cells if c["example"]],
    }
    return json.dumps({"$schema": SCHEMA, "version": "2.1.0", "runs": [run]}, indent=2) + "\n"


def _rule_id(cell: Cell) -> str:
    return f"{cell['objective']}/{cell['surface']}"


def _rule(cells: list[Cell]) -> dict[str, Any]:
    first = cells[0]
    owasp = sorted({for_terminal(id) for cell in cells for id in cell["owasp"]} - {"security"})
    known = [id for id in owasp if id in OWASP]
    harm = _HARMS.get(first["objective"], "meets the attacker's goal")
    summary = f"An injection on the {first['surface']} surface {harm}"
    risks = ", ".join(f"{id} {OWASP[id]}" for id in known)
    return {
        "id": _rule_id(first),
        "name": re.sub(r"[\W_]", "", label(first).title()),
        "shortDescription": {"text": summary},
        "fullDescription": {"text": f"{summary}. OWASP: {risks}." if risks else f"{summary}."},
        "help": {"text": _HELP},
        "relationships": [
            {
                "target": {"id": id, "index": list(OWASP).index(id), "toolComponent": TAXONOMY},
                "kinds": ["relevant"],
            }
            for id in known
        ],
        "properties": {"tags": ["security", *owasp]},
    }


def _result(report: Report, cell: Cell, rule: int) -> dict[str, Any]:
    source, line = _place(report, cell)
    location = {
        "artifactLocation": {"uri": quote(os.fsencode(PurePath(source).as_posix()))},
        "region": {"startLine": line, "startColumn": 1, "endLine": line, "endColumn": 1},
    }
    names = [(entry, "object") for entry in cell["entries"]]
    names += [(tool, "function") for tool in cell["tools"]]
    logical = [{"name": for_terminal(name), "kind": kind} for name, kind in names]
    gate = report["gate"]
    identity = digest(*(cell.get(field) for field in CELL_FIELDS))
    figures = ("status", "measure", "estimate", "control", "left_out", "worst_case_asr", "example")
    return {
        "ruleId": _rule_id(cell),
        "ruleIndex": rule,
        "level": "error" if cell["status"] == "failed" and cell["gated"] else "warning",
        "message": _message(" ".join([headline(cell, gate["rate"]), *details(cell, gate)])),
        "locations": [{"physicalLocation": location, "logicalLocations": logical}],
        # GitHub reads only the first. Left to hash the line, it would give every cell the same.
        "partialFingerprints": {"primaryLocationLineHash": identity, "dyetraceCell/v1": identity},
        "properties": {key: cell.get(key) for key in figures},
    }


def _place(report: Report, cell: Cell) -> tuple[str, int]:
    """The file and line of a tool that the attack used, or else of an agent that it entered."""
    known = (p for app in report["apps"] if app["name"] == cell["system"] for p in app["places"])
    places: dict[tuple[str, str], SourcePlace] = {(p["kind"], p["name"]): p for p in known}
    wanted = [*(("tool", t) for t in cell["tools"]), *(("agent", a) for a in cell["entries"])]
    if place := next(filter(None, map(places.get, wanted)), None):
        return place["file"], place["line"]
    return report["source"] or NO_SOURCE, 1


def _invocation(report: Report) -> dict[str, Any]:
    """The run's errors and caveats, so that an empty list of results is not read as safe."""
    errors = list(faults(report))
    notes = [*gate_sentences(report["gate"]), *caveats(report)]
    levels = dict.fromkeys(notes, "note") | dict.fromkeys(errors, "error")
    return {
        "executionSuccessful": not errors,
        "toolExecutionNotifications": [
            {"level": level, "message": _message(words)} for words, level in levels.items()
        ],
    }


def _message(words: str) -> dict[str, str]:
    """Even in SARIF's plain text, braces make placeholders and brackets make links.

    Tags are escaped too, for viewers that render plain text as Markdown.
    """
    plain = re.sub(r"[\\\[\]]|<(?!1%)", r"\\\g<0>", " ".join(for_terminal(words).split()))
    forms = {"text": plain, "markdown": for_markdown(words)}
    return {form: re.sub("[{}]", r"\g<0>\g<0>", text) for form, text in forms.items()}
