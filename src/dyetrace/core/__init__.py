"""The engine, with no I/O. Read it in this order: chat, crossing, trace, tracer, system, team."""
