"""Who can really call in, and where data can really go."""
