"""Approval rules: what a policy may answer, conditions on arguments, and grants. Nothing here does I/O."""
