"""Decodes every waiting request in one batch, to the same text as if each ran alone."""

from __future__ import annotations

import itertools
import math
import threading
import time
from array import array
from collections import defaultdict, deque
from collections.abc import Sequence
from concurrent.futures import Future, InvalidStateError, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field, replace
from random import Random

from pytest_ablate.kit.calls import Answer, ModelError, Reply, Request
from pytest_ablate.kit.llama.native import Context, Floats, Row, Weights
from pytest_ablate.kit.llama.prompts import PromptReader
from pytest_ablate.kit.llama.sampling import Grammar, draw, log_total

# A request's samples while they are written. Those that agree so far are one branch, computed once.


@dataclass(eq=False)
class Generation:
    """One request while its samples are being generated."""

    request: Request
    prompt: list[int]
    grammar: Grammar | None
    future: Future[Answer] = field(default_factory=Future)
    started: int = 0
    """How many of its samples have been started."""
    replies: dict[int, Reply] = field(default_factory=dict)
    output_tokens: int = 0

    def start(self, count: int, sequence: int) -> Branch:
        """The next `count` samples. Each has a die of its own, so sample i is the same at any K."""
        dice = {i: Random(f"{self.request.seed}/{i}") for i in range(self.started, self.started + count)}
        self.started += count
        return Branch(self, dice, sequence, tuple(self.prompt), self.grammar and self.grammar.copy())

    def finish(self, branch: Branch, text: bytes, *, cut_off: bool = False) -> None:
        request = self.request
        reply = Reply(
            text.decode(errors="replace"),
            cut_off=cut_off,
            logprob=branch.logprob / branch.length if request.logprobs else None,
            embedding=None
            if branch.hidden is None
            else array("f", (branch.hidden / branch.length).tobytes()),
        )
        self.replies |= dict.fromkeys(branch.dice, reply)
        self.output_tokens += branch.length * len(branch.dice)
        if len(self.replies) == request.k:
            replies = tuple(self.replies[i] for i in range(request.k))
            with suppress(InvalidStateError):  # Its caller has given up.
                self.future.set_result(Answer(replies, len(self.prompt), self.output_tokens))

    def fail(self, error: Exception) -> None:
        with suppress(InvalidStateError):
            self.future.set_exception(error)


@dataclass(frozen=True, eq=False)
class Branch:
    """Samples of one request that agree so far, and so share one sequence of the attention cache."""

    job: Generation
    dice: dict[int, Random]
    sequence: int
    unread: tuple[int, ...]
    """What the model has yet to read: the end of the prompt, and after that each last token."""
    grammar: Grammar | None
    length: int = 0
    text: bytes = b""
    logprob: float = 0.0
    hidden: Floats | None = None

    def rows(self) -> list[Row]:
        first = len(self.job.prompt) + self.length - len(self.unread)
        return [(token, position, self.sequence) for position, token in enumerate(self.unread, first)]

    def grow(self, logits: Floats, hidden: Floats | None, weights: Weights) -> list[Branch]:
        """Draw a token for each sample. Returns the branches that go on, all still on this sequence."""
        request = self.job.request
        by_token: defaultdict[int, dict[int, Random]] = defaultdict(dict)
        for i, token in zip(
            self.dice, draw(logits, request, [*self.dice.values()], self.grammar), strict=True
        ):
            by_token[token][i] = self.dice[i]
        total = log_total(logits) if request.logprobs else 0.0
        if hidden is not None:
            hidden = hidden.copy() if self.hidden is None else hidden + self.hidden
        growing = []
        for token, dice in by_token.items():
            child = replace(
                self,
                dice=dice,
                unread=(token,),
                grammar=self.grammar.copy() if self.grammar and len(by_token) > 1 else self.grammar,
                length=self.length + 1,
                text=self.text + weights.piece(token),
                logprob=self.logprob + float(logits[token]) - total,
                hidden=hidden,
            )
            stops = [at for stop in request.stop if (at := child.text.find(stop.encode())) >= 0]
            if weights.ends_turn(token):
                self.job.finish(child, self.text)
            elif stops:
                self.job.finish(child, child.text[: min(stops)])
            elif child.length == request.max_tokens:
                self.job.finish(child, child.text, cut_off=True)
            else:
                if child.grammar:
                    child.grammar.accept(token)
                growing.append(child)
        return growing


# Two things would make a text depend on its neighbours, and both are ruled out here:
# - Attention adds up a sequence's cells in the order in which they lie in the cache. So no cell is freed
#   until the batch is empty, and each new token lies after all earlier ones.
# - Narrow batches use other matrix kernels than wide ones, which for most weight formats round differently.
#   So a batch is padded to the next width that is seen to compute what a full one does.

WIDTH = 28
"""The most rows in a pass, and so the most samples. From 32 rows on, BLAS builds use other kernels."""
_TILE = 4
"""Repacked weights take rows four at a time, and the rest by another kernel."""
_FINISHED = WIDTH
"""The sequence that holds on to the cells of finished ones."""
_PADDING = WIDTH + 1
"""The sequence for the padding that the free ones have no room for."""
_FILLER = 100
"""Any ordinary token."""


class Batcher:
    """The thread that takes waiting requests and decodes them together."""

    def __init__(self, weights: Weights, *, cells: int, threads: int) -> None:
        self.weights = weights
        self._cells = cells
        self._context = Context(weights, cells=cells + WIDTH, sequences=WIDTH + 2, threads=threads)
        self._reader = PromptReader(weights, self._context)
        self._lock = threading.Lock()
        self._running = False
        self._waiting: deque[Generation] = deque()
        self._branches: list[Branch] = []
        self._seconds: dict[int, float] = {}
        """The fastest pass seen at each width."""
        self._clear()
        # OpenMP keeps a team of threads for each thread that has computed. With more of them than cores, it
        # stops spinning, and each pass takes a seventh longer. This thread's team ends with it.
        with ThreadPoolExecutor(1) as thread:
            self._widths = thread.submit(self._find_widths).result()
            """The numbers of rows at which a pass computes what a full one does."""

    def submit(self, request: Request, thinking: bool | None = None) -> Future[Answer]:
        """Cancelling the future takes the request out of the batch."""
        prompt = self.weights.tokenize(request.prompt, thinking)
        limit = min(self._cells, self.weights.trained_context)
        if len(prompt) + request.max_tokens > limit:
            raise ModelError(
                f"The prompt does not fit: its {len(prompt):,} tokens and max_tokens={request.max_tokens:,} "
                f"are more than {limit:,}. Shorten it or lower max_tokens"
                + (", or pass a larger context=." if limit < self.weights.trained_context else ".")
            )
        job = Generation(
            request, prompt, None if request.schema is None else Grammar.of(request.schema, self.weights)
        )
        with self._lock:
            self._waiting.append(job)
            if not self._running:
                self._running = True
                threading.Thread(target=self._run, name="ablate-llama", daemon=False).start()
        return job.future

    def _run(self) -> None:
        while True:
            with self._lock:
                self._running = bool(self._waiting or self._branches)
                if not self._running:
                    return
            try:
                if not threading.main_thread().is_alive():
                    raise ModelError("Python is exiting, so the call was dropped.")
                self._admit()
                if sum(len(branch.unread) for branch in self._branches) > WIDTH:
                    self._read_on()
                elif self._branches:
                    self._step()
            except Exception as error:
                for job in [branch.job for branch in self._branches] or [self._waiting.popleft()]:
                    job.fail(error)
                self._branches = []
            if not self._branches:
                self._clear()

    def _clear(self) -> None:
        self._context.clear()
        self._branches = []
        self._free = list(range(WIDTH))
        self._used = 0

    def _admit(self) -> None:
        """Start waiting requests, in order, while the batch has room for their longest possible answers."""
        while self._waiting:
            job = self._waiting[0]
            wanted = job.request.k - job.started
            if job.future.done() or not wanted:
                self._waiting.popleft()
                continue
            promised = sum(len(b.dice) * (b.job.request.max_tokens - b.length) for b in self._branches)
            room = self._cells - self._used - promised - len(job.prompt)
            count = min(
                wanted, room // job.request.max_tokens, WIDTH - sum(len(b.dice) for b in self._branches)
            )
            if count < wanted and self._branches:
                return
            branch = job.start(count, self._free.pop())
            self._branches.append(branch)
            read = self._reader.read(job.prompt[:-1], branch.sequence, self._cells - self._used)
            self._branches[-1] = replace(branch, unread=branch.unread[read:])
            self._used += len(job.prompt) - 1

    def _read_on(self) -> None:
        """Read as much of the prompts' ends as one pass holds, short of their last tokens."""
        rows: list[Row] = []
        for index, branch in enumerate(self._branches):
            own = branch.rows()[:-1][: WIDTH - len(rows)]
            self._branches[index] = replace(branch, unread=branch.unread[len(own) :])
            rows += own
        self._decode(rows, self._allowed(len(rows)), outputs=[])

    def _step(self) -> None:
        """Add a token to every branch."""
        branches, width = self._branches, sum(len(branch.unread) for branch in self._branches)
        # With some formats and CPUs, a few rows take longer together than one at a time.
        singly = self._widths[0] == 1 < width < 8 and self._seconds.get(width, 0) > width * self._seconds[1]
        hidden, grown = any(branch.job.request.embed for branch in branches), []
        for group in [[branch] for branch in branches] if singly else [branches]:
            rows = [row for branch in group for row in branch.rows()]
            last_rows = [end - 1 for end in itertools.accumulate(len(branch.unread) for branch in group)]
            self._decode(rows, self._allowed(len(rows)), outputs=last_rows, hidden=hidden)
            self._used += len(group)
            for row, branch in zip(last_rows, group, strict=True):
                grown += self._grow(branch, row)
        self._branches = grown

    def _allowed(self, rows: int) -> int:
        return next(width for width in self._widths if width >= rows)

    def _grow(self, branch: Branch, row: int) -> list[Branch]:
        if not branch.length:
            self._reader.keep(branch.job.prompt[:-1], branch.sequence)
        hidden = self._context.hidden(row) if branch.job.request.embed else None
        try:
            children = branch.grow(self._context.logits(row), hidden, self.weights)
        except Exception as error:
            branch.job.fail(error)
            children = []
        if branch.job.future.done() or not children:
            self._context.fork(branch.sequence, _FINISHED)
            self._context.remove(branch.sequence)
            self._free.append(branch.sequence)
            return []
        forks = [replace(child, sequence=self._free.pop()) for child in children[1:]]
        for fork in forks:
            self._context.fork(branch.sequence, fork.sequence)
        return [children[0], *forks]

    def _decode(self, rows: list[Row], width: int, *, outputs: Sequence[int], hidden: bool = False) -> None:
        """One pass of `width` rows. `outputs` are those whose logits are wanted."""
        spare = self._free[: max(0, width - len(rows))]
        padding = [(_FILLER, 0, sequence) for sequence in spare]
        padding += [(_FILLER, position, _PADDING) for position in range(width - len(rows) - len(spare))]
        if outputs:  # The last layers compute these rows alone, so their number is padded too.
            others = [row for row in range(width) if row not in outputs]
            outputs = [*outputs, *others][: width if hidden else self._allowed(len(outputs))]
        started = time.perf_counter()
        self._context.decode(rows + padding, logits=outputs, hidden=hidden)
        if len(outputs) == width:
            self._seconds[width] = min(time.perf_counter() - started, self._seconds.get(width, math.inf))
        for sequence in {sequence for _, _, sequence in padding}:  # They lie last, so this leaves no gap.
            self._context.remove(sequence)

    def _find_widths(self) -> range:
        """Hidden states are compared too: they show differences that logits mostly round away."""

        def results_at(width: int) -> list[bytes]:
            results = []
            for position in range(2):
                fillers = [(_FILLER, position, sequence) for sequence in range(width - 1)]
                rows = [*fillers, (_FILLER + position, position, _FINISHED)]
                self._decode(rows, width, outputs=range(width), hidden=True)
                results += [self._context.hidden(-1).tobytes(), self._context.logits(-1).tobytes()]
            self._clear()
            return results

        full = results_at(WIDTH)
        least = next((width for width in (1, 2, 4, 8, 16) if results_at(width) == full), WIDTH)
        ragged_differs = least >= _TILE or results_at(_TILE + 1) != full
        return range(max(least, _TILE), WIDTH + 1, _TILE) if ragged_differs else range(least, WIDTH + 1)
