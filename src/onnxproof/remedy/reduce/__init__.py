"""Cuts a rejected pair down to the few nodes that show its fault."""
