"""A model in the user's own server, named as `server:` and reached by the OpenAI chat API."""
