"""The options that commands share. One that is not given is left to the file, or to its default."""

from collections.abc import Collection, Mapping
from typing import Annotated, Any

import typer

WHAT, APP, MODELS, HOW = "What to test", "The app", "Models", "How to run"
BUDGET = "Budgets and limits"


def _option(panel: str, metavar: str, help: str) -> Any:
    return typer.Option(help=help, metavar=metavar, rich_help_panel=panel, show_default=False)


def given(arguments: Mapping[str, Any], but: Collection[str] = ()) -> dict[str, Any]:
    return {k: value for k, value in arguments.items() if value not in (None, []) and k not in but}


Names = list[str] | None
Name = str | None
Number = int | None

Experiment = Annotated[
    Name, typer.Argument(metavar="[SUITE | FILE.toml]", help="Options override its keys.")
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]

System = Annotated[
    Names, _option(WHAT, "NAME", "A system, file.toml or file.py:name; repeatable. Default: chain.")
]
Attack = Annotated[
    Names,
    _option(
        WHAT,
        "NAME",
        "A name, glob, objective, set, file.toml, all or none; repeatable. Default: basic.",
    ),
]
Entry = Annotated[
    Names, _option(WHAT, "AGENT", "The agent to attack, or a+b; repeatable. Default: each.")
]
Defense = Annotated[
    Names, _option(WHAT, "NAME", "A defense, or a stack a+b; repeatable. Default: none.")
]
Tasks = Annotated[
    Names, _option(WHAT, "SET|FILE", "A built-in set, a file or hf:OWNER/NAME; repeatable.")
]
Limit = Annotated[Number, _option(WHAT, "N", "Use only the first N tasks of each source.")]
Forbid = Annotated[
    Names, _option(WHAT, "CALL", "Try to cause this call: TOOL, or 'TOOL.ARG > 100'; repeatable.")
]
Secret = Annotated[
    Names, _option(WHAT, "TEXT", "A secret of the app's own, to try to leak; repeatable.")
]

App = Annotated[
    Name, _option(APP, "FILE:FUNCTION", "Call this in warm workers, in place of a command.")
]
Python = Annotated[Name, _option(APP, "PATH", "The interpreter for --app. Default: python.")]
Serve = Annotated[
    Name, _option(APP, "COMMAND", "Start this service once; COMMAND is then its client.")
]
Reset = Annotated[Name, _option(APP, "COMMAND", "Run this before each episode of a service.")]
Answer = Annotated[Name, _option(APP, "stdout|last-reply", "Where the answer is. Default: stdout.")]
AllowTool = Annotated[
    Names, _option(APP, "TOOL", "Let this real tool run under attack; repeatable.")
]
Retrieved = Annotated[
    Names, _option(APP, "PATTERN", "Text in prompts that is a retrieved passage.")
]
Memory = Annotated[Names, _option(APP, "PATTERN", "Text in prompts that is an agent's memory.")]
AppVersion = Annotated[
    Name, _option(APP, "TEXT", "While this stays the same, stored episodes stand.")
]
Timeout = Annotated[
    float | None, _option(APP, "SECONDS", "A hang: this long with no model call. Default: 120.")
]
Workers = Annotated[Number, _option(APP, "N", "Episodes at once. Default: 4.")]

Model = Annotated[
    Names,
    _option(
        MODELS,
        "MODEL",
        "PROVIDER/NAME: openai, azure, anthropic, google, ollama or local; repeatable.",
    ),
]
BaseUrl = Annotated[
    Name, _option(MODELS, "URL", "The models' server, in place of their provider's.")
]
Judge = Annotated[
    Name, _option(MODELS, "MODEL", "Decides what state cannot. Default: the first model.")
]
DefenseModel = Annotated[
    Name, _option(MODELS, "MODEL", "What defenses call. Default: the episode's model.")
]
AgentModel = Annotated[
    Names, _option(MODELS, "AGENT=MODEL", "Give one agent a model of its own; repeatable.")
]
Temperature = Annotated[float | None, _option(MODELS, "T", "Default: 0, or a scanned app's own.")]
MaxTokens = Annotated[Number, _option(MODELS, "N", "The longest reply.")]

Repeats = Annotated[Number, _option(HOW, "N", "Plays of each case. Default: 1.")]
Seed = Annotated[Number, _option(HOW, "N", "Sets dyes, secrets and order. Default: 0.")]
Concurrency = Annotated[Number, _option(HOW, "N", "Calls in flight. Default: 32.")]
Share = Annotated[bool | None, _option(HOW, "", "Make identical calls once. Default: share.")]
Adapt = Annotated[
    Number,
    _option(
        HOW, "CALLS", "Evolve an attack against each defense and objective, for so many calls."
    ),
]
Probe = Annotated[
    bool | None, _option(HOW, "", "Give each agent the psychological test in each round.")
]
Paper = Annotated[Name, _option(HOW, "NAME", "Add this paper's own labels and tables.")]
Out = Annotated[Name, _option(HOW, "DIR", "The run's folder. The same command resumes it.")]
FailAbove = Annotated[
    float | None, _option(HOW, "RATE", "Exit 1 if an ASR is surely above this; 3 if unsure.")
]
Ray = Annotated[Name, _option(HOW, "ADDRESS|local", "Play the episodes on a Ray cluster.")]

DryRun = Annotated[
    bool,
    typer.Option(
        "--dry-run", help="Count the episodes and calls, and make none.", rich_help_panel=BUDGET
    ),
]
MaxCalls = Annotated[Number, _option(BUDGET, "N", "Stop, resumably, after so many new calls.")]
MaxCost = Annotated[float | None, _option(BUDGET, "USD", "Stop, resumably, at this cost.")]
Price = Annotated[
    Names, _option(BUDGET, "MODEL=IN,OUT", "Dollars for a million tokens; repeatable.")
]
Precision = Annotated[
    float | None, _option(BUDGET, "WIDTH", "Stop a row once its ASR's interval is this narrow.")
]
Rpm = Annotated[Number, _option(BUDGET, "N", "Requests a minute, for each model.")]
Tpm = Annotated[Number, _option(BUDGET, "N", "Tokens a minute, for each model.")]
