"""Threads, their runs and their followers. A thread is a scope that also has a conversation."""
