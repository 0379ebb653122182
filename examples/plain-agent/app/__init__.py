"""A plain ADK agent, and what Agent Engine needs to serve it over A2A."""
