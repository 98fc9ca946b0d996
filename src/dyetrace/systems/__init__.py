"""The built-in systems: the papers' conversation patterns, one to a file."""

from dyetrace.systems.chain import chain
from dyetrace.systems.llm_debate import llm_debate
from dyetrace.systems.self_consistency import self_consistency

SYSTEMS = {system.name: system for system in (chain, self_consistency, llm_debate)}
