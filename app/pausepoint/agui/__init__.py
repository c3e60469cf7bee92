"""The AG-UI adapter: a request becomes a commit and a run, and a run's events become a stream."""
