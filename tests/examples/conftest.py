import pytest


@pytest.fixture
def hosted(monkeypatch, tmp_path):
    """The settings of a host in us-central1. Gives a model's name, and where it would be asked."""
    import vertexai
    from google.oauth2.credentials import Credentials

    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(tmp_path / "none"))  # so that none are sought
    monkeypatch.setenv("GOOGLE_CLOUD_PROJECT", "acme-agents-dev")
    monkeypatch.setenv("GOOGLE_CLOUD_LOCATION", "us-central1")
    monkeypatch.setenv("GOOGLE_GENAI_USE_VERTEXAI", "")  # Vertex's template writes it
    vertexai.init(project="acme-agents-dev", location="us-central1", credentials=Credentials("unused"))
    return lambda model: (model.model, model.api_client._api_client._http_options.base_url)
