from pytest_ablate import kit


class Scripted(kit.Model):
    """A back end that answers with a function of the request, and remembers what it was asked."""

    def __init__(self, answer=lambda request: f"seed {request.seed}", name="scripted", **options):
        super().__init__(**options)
        self._answer, self._name, self.requests = answer, name, []

    def identity(self):
        return self._name

    def _generate(self, request):
        self.requests.append(request)
        reply = self._answer(request)
        return kit.Answer((kit.Reply(reply) if isinstance(reply, str) else reply,) * request.k, 100, 10)
