"""An Acceptor's states as a graph that grows with the queries, so that no step is taken twice."""

from collections.abc import Iterator, Sequence

import numpy as np

from lamfa_jax.automata.dfa import DFA
from lamfa_jax.learners.lstar import codes
from lamfa_jax.learners.lstar.batching import Batched, Clock
from lamfa_jax.learners.lstar.codes import Code
from lamfa_jax.learners.lstar.membership import MembershipOracle, Sweep
from lamfa_jax.teachers.acceptor import Acceptor

_CELLS_A_CALL = 1 << 17  # Rows times the size of a state.
_FEWEST_ROWS, _MOST_ROWS = 64, 4096
_BYTES_A_NODE = 150  # Besides its vector and its edges.
_BYTES_A_PREFIX = 150
_UNKNOWN = -1
_LARGEST = 1e30  # A ReLU network's state may overflow, and infinity has no distance.


class StateGraph(MembershipOracle):
    """A node is a distinct state vector, and node 0 is the initial one.

    Words share the nodes of their prefixes, and words that reach the very same vector share
    all that follows. When the graph is full, it starts again from the nodes in use.
    """

    def __init__(self, acceptor: Acceptor, clock: Clock, cache_bytes: int) -> None:
        self._initial = acceptor.initial_state
        self.state_size = width = len(self._initial)
        rows = min(max(_CELLS_A_CALL // width, _FEWEST_ROWS), _MOST_ROWS)
        self._step = Batched(acceptor.step, "step", clock, rows, width)
        self._accepts = Batched(acceptor.accepts, "accepts", clock, rows)
        super().__init__(acceptor.symbols, clock, [self._step, self._accepts])
        stepped = self._step(self._initial[None], np.zeros(1, np.int32))
        self._initial = self._initial.astype(np.result_type(self._initial, stepped))
        self._accepts_empty = self._accepts(self._initial[None])
        # The table of edges may be half empty.
        node_bytes = _BYTES_A_NODE + self._initial.nbytes + 8 * len(self.symbols)
        self._capacity = max(cache_bytes // node_bytes, 16)
        self._most_prefixes = cache_bytes // 4 // _BYTES_A_PREFIX
        self._chunk = min(self._capacity // 4, 16_384)  # Words that are walked together.
        self._clear()

    def labels(self, words: Sequence[Code]) -> np.ndarray:
        self.queries += len(words)
        labels = np.zeros(len(words), bool)
        for part in codes.parts(words, self._chunk):
            nodes = self._nodes_of(words[part])
            labels[part] = self._label[nodes]
        return labels

    def fresh_labels(self, words: Sequence[Code]) -> np.ndarray:
        labels = np.zeros(len(words), bool)
        for part in codes.parts(words, self._chunk):
            rows = codes.to_rows(words[part])
            states = np.repeat(self._initial[None], len(rows), axis=0)
            for going, onward in self._run(states, rows):
                states[going] = onward
            labels[part] = self._accepts(states)
        return labels

    def table(self, prefixes: Sequence[Code], suffixes: Sequence[Code]) -> np.ndarray:
        self.queries += len(prefixes) * len(suffixes)
        cells = np.zeros((len(prefixes), len(suffixes)), bool)
        for columns in codes.parts(suffixes, self._chunk):
            rows = codes.to_rows(suffixes[columns])
            for part in codes.parts(prefixes, max(self._chunk // len(rows), 1)):
                starts, which = np.unique(self._prefix_nodes(prefixes[part]), return_inverse=True)
                nodes = np.repeat(starts[:, None], len(rows), axis=1)
                for column in rows.T:
                    nodes = self._advance(nodes, column)
                cells[part, columns] = self._label[nodes][which]
        return cells

    def test(self, dfa: DFA, words: Sequence[Code]) -> tuple[np.ndarray, list[Code]]:
        """Every prefix is compared too, since its state is there anyway."""
        self.queries += len(words)
        labels, wrong = np.zeros(len(words), bool), []
        for part in codes.parts(words, self._chunk):
            rows = codes.to_rows(words[part])
            found, lengths = self._trace(rows), np.count_nonzero(rows, axis=1)
            labels[part] = found[np.arange(len(rows)), lengths]
            differs = found != dfa.accepting[codes.paths(dfa, rows)]
            differs &= np.arange(differs.shape[1]) <= lengths[:, None]
            # The last too, or one very short fault would hide all those that follow it.
            first, last = differs.argmax(axis=1), rows.shape[1] - differs[:, ::-1].argmax(axis=1)
            for index in np.flatnonzero(differs.any(axis=1)).tolist():
                word = words[part.start + index]
                wrong += [word[: first[index]], word[: last[index]]]
        return labels, wrong

    def sweep(self, dfa: DFA, budget: int) -> Sweep:
        """Breadth-first over pairs of a node and a state of `dfa`, each pair once.

        The budget counts pairs, so a network with few distinct states is checked on every word.
        """
        if len(self._vectors) > self._capacity:
            self._clear()
        width, size = len(self.symbols), len(dfa.delta)
        budget = min(budget, self._capacity)
        nodes = states = np.zeros(1, np.int64)
        columns, growth = np.arange(1, width + 1), 0.0
        seen = {0}
        origins: list[Sequence[int]] = []  # For each level, where in the last one's children.
        while len(nodes):
            wrong = self._label[nodes] != dfa.accepting[states]
            if wrong.any():
                return Sweep(_word_to(int(wrong.argmax()), origins, width), len(origins) - 1)
            if len(seen) + len(nodes) * growth > budget or len(nodes) * width > self._capacity:
                return Sweep(None, len(origins))
            self.queries += len(nodes) * width
            children = self._successors(nodes[:, None], columns).ravel().astype(np.int64)
            states = dfa.delta[states].ravel()
            pairs, before = (children * size + states).tolist(), len(seen)
            if seen.isdisjoint(pairs) and len(set(pairs)) == len(pairs):
                origins.append(range(len(pairs)))
            else:
                firsts = dict(zip(reversed(pairs), reversed(range(len(pairs))), strict=True))
                origins.append(sorted(at for pair, at in firsts.items() if pair not in seen))
                children, states = children[origins[-1]], states[origins[-1]]
            seen.update(pairs)
            nodes, growth = children, (len(seen) - before) / len(nodes)
        return Sweep(None, len(origins), complete=True)

    def look_ahead(self, count: int) -> None:
        """Steps through up to `count` short words now, in far fewer calls than a table would."""
        nodes, columns = np.zeros(1, np.intp), np.arange(1, len(self.symbols) + 1)
        for _ in range(count.bit_length()):
            count -= len(nodes) * len(columns)
            if count < 0:
                return
            nodes = self._successors(nodes[:, None], columns).ravel()

    def states(self, words: Sequence[Code]) -> tuple[np.ndarray, np.ndarray]:
        """The vectors [N, D], as finite floats, after the words, and their labels [N]."""
        self.queries += len(words)
        vectors, labels = [], []
        for part in codes.parts(words, self._chunk):
            nodes = self._prefix_nodes(words[part])
            vectors.append(self._vectors_of(nodes))
            labels.append(self._label[nodes])
        finite = np.clip(np.concatenate(vectors).astype(float), -_LARGEST, _LARGEST)
        return finite, np.concatenate(labels)

    def _trace(self, rows: np.ndarray) -> np.ndarray:
        """[N, T + 1]: the label of each prefix. What follows the end of a word means nothing.

        Each word follows the graph as far as that goes. The rest is not stored: a test is
        seldom asked again, and storing its states would cost about as much as its steps.
        """
        count, width = rows.shape
        nodes = np.zeros((width + 1, count), np.int32)
        depth = np.zeros(count, np.intp)
        for step, column in enumerate(rows.T):
            onward = self._edges[nodes[step], column]
            known = (onward != _UNKNOWN) & (depth == step)
            depth += known
            nodes[step + 1] = np.where(known, onward, nodes[step])
        labels = self._label[nodes].T
        padded = np.concatenate([rows, np.zeros_like(rows)], axis=1)
        rest = np.take_along_axis(padded, depth[:, None] + np.arange(width), axis=1)
        for step, (going, states) in enumerate(self._run(self._vectors_of(nodes[-1]), rest), 1):
            labels[going, depth[going] + step] = self._accepts(states)
        return labels

    def _run(self, states: np.ndarray, rows: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Past the cache: for each step, the rows that have not ended, and their states."""
        order = np.argsort(-np.count_nonzero(rows, axis=1), kind="stable")
        states, indices = states[order], rows[order].T - 1
        for column, going in zip(indices, np.count_nonzero(rows, axis=0).tolist(), strict=True):
            if going:
                states = self._step(states[:going], column[:going])
                yield order[:going], states

    def _clear(self) -> None:
        self._vectors: list[bytes] = []
        self._node: dict[bytes, int] = {}
        self._prefixes: dict[Code, int] = {}
        self._edges = np.empty((0, len(self.symbols) + 1), np.int32)  # Column 0 is padding.
        self._label = np.empty(0, bool)
        self._add(self._initial[None], self._accepts_empty)

    def _add(self, vectors: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """The node of each vector, which is new unless the same vector was seen before."""
        packed = np.ascontiguousarray(vectors, self._initial.dtype).view(np.uint8)
        keys = packed.view(f"V{packed.shape[1]}").ravel().tolist()
        number, before = self._node, len(self._vectors)
        nodes = np.array([number.setdefault(key, len(number)) for key in keys], np.int32)
        if len(number) - before < len(keys):
            keys = [key for key in dict.fromkeys(keys) if number[key] >= before]
        self._vectors += keys
        if len(number) > len(self._edges):
            old, more = len(self._edges), max(len(number) // 2, len(keys), 64)
            edges = np.full((more, self._edges.shape[1]), _UNKNOWN, np.int32)
            edges[:, 0] = np.arange(old, old + more)
            self._edges = np.concatenate([self._edges, edges])
            self._label = np.concatenate([self._label, np.zeros(more, bool)])
        new = nodes >= before  # A node keeps its first label, whatever rounding does later.
        self._label[nodes[new]] = labels[new]
        return nodes

    def _vectors_of(self, nodes: np.ndarray) -> np.ndarray:
        joined = b"".join(map(self._vectors.__getitem__, nodes.tolist()))
        return np.frombuffer(joined, self._initial.dtype).reshape(len(nodes), -1)

    def _successors(self, nodes: np.ndarray, columns: np.ndarray) -> np.ndarray:
        self.clock.check()
        onward = self._edges[nodes, columns]
        if onward.min() == _UNKNOWN:
            width, missing = self._edges.shape[1], onward == _UNKNOWN
            edges = (nodes * np.int64(width) + columns)[missing]
            sources, symbols = np.divmod(_distinct(edges), width)
            stepped = self._step(self._vectors_of(sources), symbols.astype(np.int32) - 1)
            targets = self._add(stepped, self._accepts(stepped))
            self._edges[sources, symbols] = targets
            onward[missing] = self._edges.ravel()[edges]
        return onward

    def _advance(self, nodes: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """One step. The graph may start again, and then any other node number is void."""
        if len(self._vectors) > self._capacity:
            vectors, labels = self._vectors_of(nodes.ravel()), self._label[nodes.ravel()]
            self._clear()
            nodes = self._add(vectors, labels).reshape(nodes.shape)
        return self._successors(nodes, columns)

    def _nodes_of(self, words: Sequence[Code], starts: np.ndarray | None = None) -> np.ndarray:
        nodes = np.zeros(len(words), np.intp) if starts is None else starts
        for column in codes.to_rows(words).T if any(words) else ():
            nodes = self._advance(nodes, column)
        return nodes

    def _prefix_nodes(self, words: Sequence[Code]) -> np.ndarray:
        """As `_nodes_of`, for words that will be asked for again, or extended by a symbol."""
        known = self._prefixes
        cuts = [len(w) if w in known else len(w) - 1 if w[:-1] in known else 0 for w in words]
        starts = np.array([known.get(w[:cut], 0) for w, cut in zip(words, cuts, strict=True)])
        nodes = self._nodes_of([w[cut:] for w, cut in zip(words, cuts, strict=True)], starts)
        if len(self._prefixes) > self._most_prefixes:
            self._prefixes = {}
        self._prefixes.update(zip(words, nodes.tolist(), strict=True))
        return nodes


def _distinct(values: np.ndarray) -> np.ndarray:
    """`np.unique`, which takes several times as long."""
    ordered = np.sort(values)
    return ordered[np.concatenate([[True], ordered[1:] != ordered[:-1]])]


def _word_to(index: int, origins: Sequence[Sequence[int]], width: int) -> Code:
    symbols = []
    for level in reversed(origins):
        index, symbol = divmod(level[index], width)
        symbols.append(symbol)
    return codes.encode(reversed(symbols))
