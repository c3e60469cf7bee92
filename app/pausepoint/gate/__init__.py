"""One run's life, from a request or an inbox answer to its last commit."""
