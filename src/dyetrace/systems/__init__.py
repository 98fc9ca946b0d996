"""The built-in systems: the papers' conversation patterns, one to a file."""

from dyetrace.systems.agentverse import agentverse
from dyetrace.systems.autogen import autogen
from dyetrace.systems.camel import camel, camel_critic
from dyetrace.systems.chain import chain
from dyetrace.systems.llm_debate import llm_debate
from dyetrace.systems.mad import mad
from dyetrace.systems.metagpt import metagpt
from dyetrace.systems.self_consistency import self_consistency

_ACIARENA = (autogen, camel, camel_critic, agentverse, metagpt, self_consistency, llm_debate, mad)

SYSTEMS = {system.name: system for system in (chain, *_ACIARENA)}
