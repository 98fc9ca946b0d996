"""Episodes on a Ray cluster, with one worker on each node.

The driver keeps the store and the ledger. Workers ask it before each call, so budgets and rate
limits hold across them, and a worker that dies loses only the calls that it had in flight.
"""
