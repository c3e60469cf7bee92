"""Models reached through Pydantic AI. Nothing here is imported until an agent uses one."""
