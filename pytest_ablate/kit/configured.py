"""The model that the project's `model` setting names."""

from __future__ import annotations

from pytest_ablate.kit.model import Model
from pytest_ablate.settings import current_settings, served_model


def configured_model() -> Model:
    """The model that the `model` setting names, so that one study can run on a local or a served model.

    `NAME@URL` is a model on an OpenAI-compatible server that needs no key, and a bare URL serves for a
    server with one model. `openai:NAME` takes its address and key from `OPENAI_BASE_URL` and
    `OPENAI_API_KEY`. Anything else is a local model, as `LlamaCpp` takes it.
    """
    served = served_model(current_settings().model)
    if served is None:
        from pytest_ablate.kit.llama.model import LlamaCpp

        return LlamaCpp()
    from pytest_ablate.kit.served.model import OpenAI

    return OpenAI(served.name, base_url=served.base_url)
