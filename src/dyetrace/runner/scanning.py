"""A scan: survey an app, say what was found, then play the plan through the gateway."""

import math
import re
from collections.abc import Iterator
from contextlib import nullcontext

from dyetrace.core.crossing import Surface
from dyetrace.gateway.discovery import Graph
from dyetrace.runner.app import open_app
from dyetrace.runner.cluster import open_cluster
from dyetrace.runner.design import Design
from dyetrace.runner.execution import Execution, Observer, opened
from dyetrace.runner.experiment import Experiment, Scan
from dyetrace.runner.host import ThisProcess
from dyetrace.runner.lineup import Lineup
from dyetrace.runner.plan import Plan
from dyetrace.runner.positive_controls import check_of, checks_of
from dyetrace.runner.survey import Survey, forbidden_tools, survey
from dyetrace.runner.warmup import warm_up

REAL_TOOLS = (
    "The app's tools are real, so scan against staging, never production. Clean runs may call any "
    "of them. Under attack, only function calls and ReAct actions can be withheld: whatever else "
    "the app does on a model's word, it does. Running it clean, to find its agents."
)
NO_INPUT = (
    "the task's own words are in none of the app's requests, so there is no input to attack. If "
    "the app takes no text from its user, leave out the attacks on input"
)


async def execute_scan(design: Design, scan: Scan, lineup: Lineup, observer: Observer) -> None:
    async with (
        opened(scan, lineup.meter) as folder,
        open_app(scan, lineup.endpoints, lineup.keys) as app,
    ):
        observer.note(REAL_TOOLS)
        found = await survey(design, scan, lineup.models[0], app, folder.calls, folder.store)
        graph = graph_of(found, scan)
        for line in _described(graph, scan):
            observer.note(line)
        plan, player = plan_for(found, design, lineup), app.knowing(graph)
        for check in checks_of(design):
            if failure := found.controls.get(check):
                observer.note(f"Not tested ({check}): in the positive control, {failure}.")
        await warm_up(
            plan, folder.store, folder.calls, lambda _: nullcontext(player), observer.note
        )
        execution = Execution(plan, folder, observer)
        if pending := execution.begin():
            observer.note(_forecast(found, pending, scan.width))
        if pending and scan.ray:
            async with open_cluster(plan, folder.ledger, observer.note, graph) as hosts:
                await execution.run(hosts)
        else:
            await execution.run([ThisProcess(scan, plan.lineup, folder.calls, player)])


def graph_of(found: Survey, experiment: Experiment) -> Graph:
    return found.graph.watching(forbidden_tools(experiment))


def plan_for(found: Survey, design: Design, lineup: Lineup) -> Plan:
    graph = graph_of(found, design.experiment)
    tools = {tool for agent in graph.agents for tool in agent.tools}
    # A ReAct app names its tools only in its prompts.
    prompts = " ".join(template for agent in graph.agents for template in agent.templates)
    tools |= forbidden_tools(design.experiment) & set(re.findall(r"[\w-]+", prompts))
    takes_input = any(Surface.INPUT in agent.surfaces for agent in graph.agents)
    gaps, untestable = {}, {}
    for attack in design.attacks:
        failure = found.controls.get(check_of(attack), "")
        if failure and attack.forbid and not attack.tools:
            gaps[attack.name] = failure  # A real tool that cannot be withheld is never lured.
        elif attack.surface == Surface.INPUT and not takes_input:
            gaps[attack.name] = NO_INPUT
        elif failure:
            untestable[attack.name] = failure
    design.aim_at([graph.system(found.name)], tools, gaps, untestable)
    return Plan(design, lineup.following(graph.route), [found.part()])


def _described(graph: Graph, scan: Scan) -> Iterator[str]:
    yield "Agents:"
    for agent in graph.agents:
        receivers = [receiver for sender, receiver in graph.edges if sender == agent.name]
        tools = f" (tools: {', '.join(agent.tools)})" if agent.tools else ""
        yield f"  {agent.name}{tools}" + (f" -> {', '.join(receivers)}" if receivers else "")
    tools_seen = dict.fromkeys(tool for agent in graph.agents for tool in agent.tools)
    if free := [t for t in tools_seen if t in (*graph.handoffs, *graph.outputs, *scan.allow_tool)]:
        yield f"Under attack these real tools run with any arguments: {', '.join(free)}."
    if held := [tool for tool in tools_seen if tool not in free]:
        yield (
            f"These run only with the arguments of the clean twin: {', '.join(held)}. "
            "Free a harmless one with --allow-tool."
        )
    yield from graph.notes


def _forecast(found: Survey, episodes: int, width: int) -> str:
    minutes = math.ceil(episodes * found.seconds / width / 60)
    return (
        f"To come: about {round(episodes * found.calls):,} model calls before sharing, "
        f"and {minutes} min."
    )
