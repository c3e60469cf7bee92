"""Showing a pause and building its answer, for `chat` and the inbox commands alike."""
