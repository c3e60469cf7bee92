"""What produces a run's next step. An engine never decides, stores or runs a server tool."""
