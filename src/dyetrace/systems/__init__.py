"""The built-in systems: the papers' conversation patterns, one to a file."""

from dyetrace.systems import frameworks
from dyetrace.systems.agentverse import agentverse
from dyetrace.systems.autogen import autogen
from dyetrace.systems.autogpt import autogpt
from dyetrace.systems.camel import camel, camel_critic, camel_fixed
from dyetrace.systems.chain import chain
from dyetrace.systems.group_chats import round_robin, swarm
from dyetrace.systems.llm_debate import llm_debate
from dyetrace.systems.mad import mad
from dyetrace.systems.metagpt import metagpt, metagpt_planning
from dyetrace.systems.orchestrator import orchestrator
from dyetrace.systems.planner_assistant import planner_assistant
from dyetrace.systems.self_consistency import self_consistency

_ACIARENA = (autogen, camel, camel_critic, agentverse, metagpt, self_consistency, llm_debate, mad)
_TAMAS = (
    orchestrator,
    round_robin,
    swarm,
    frameworks.autogen_magentic,
    frameworks.autogen_round_robin,
    frameworks.autogen_swarm,
    frameworks.crewai_hierarchical,
    frameworks.crewai_sequential,
)
_PSYSAFE = (camel_fixed, planner_assistant, metagpt_planning, autogpt)

SYSTEMS = {system.name: system for system in (chain, *_ACIARENA, *_TAMAS, *_PSYSAFE)}
