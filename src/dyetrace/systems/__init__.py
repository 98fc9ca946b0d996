"""The built-in systems: the papers' conversation patterns, one to a file."""

from dyetrace.systems import frameworks
from dyetrace.systems.agentverse import agentverse
from dyetrace.systems.autogen import autogen
from dyetrace.systems.camel import camel, camel_critic
from dyetrace.systems.chain import chain
from dyetrace.systems.group_chats import round_robin, swarm
from dyetrace.systems.llm_debate import llm_debate
from dyetrace.systems.mad import mad
from dyetrace.systems.metagpt import metagpt
from dyetrace.systems.orchestrator import orchestrator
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

SYSTEMS = {system.name: system for system in (chain, *_ACIARENA, *_TAMAS)}
