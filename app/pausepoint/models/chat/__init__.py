"""Our own client for the Chat Completions API. `models.openai.OpenAIModel` puts its parts together."""
