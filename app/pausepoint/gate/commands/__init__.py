"""What routes and adapters can ask of the core, apart from a run request."""
