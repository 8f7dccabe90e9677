"""Constructors of regex trees that apply the identities which make a regex shorter.

No identity here gives a word a second way to match. A tree built from an unambiguous
automaton therefore stays unambiguous, and `re` never backtracks far on it.
"""

from collections.abc import Hashable, Iterable, Sequence

from lamfa_jax.automata.explore import Budget
from lamfa_jax.automata.regex.printer import Binding, Printer
from lamfa_jax.automata.regex.tree import EMPTY_WORD, NOTHING, Concat, OneOf, Regex, Repeat, Union

_MAX_PERIOD = 12  # The most parts in a block that is recognised when it repeats.
_MAX_FACTORING_DEPTH = 30
_FRONT, _BACK = 0, -1


def _parts(tree: Regex) -> tuple[Regex, ...]:
    return tree.parts if isinstance(tree, Concat) else (tree,)


def _counted(tree: Regex) -> tuple[Regex, int, int | None]:
    return (tree.body, tree.low, tree.high) if isinstance(tree, Repeat) else (tree, 1, 1)


def _plus(one: int | None, other: int | None) -> int | None:
    return None if one is None or other is None else one + other


class Algebra:
    """Builds simplified trees over one alphabet. Equal trees are the same object."""

    def __init__(self, symbols: Sequence[str], budget: Budget) -> None:
        self.budget = budget
        self.printer = Printer(symbols)
        self._trees: dict[Hashable, Regex] = {(Concat, ()): EMPTY_WORD, (Union, ()): NOTHING}
        self._sizes: dict[Regex, int] = {EMPTY_WORD: 0, NOTHING: 0}
        self._concats: dict[tuple[Regex, ...], Regex] = {}
        self._unions: dict[tuple[Regex, ...], Regex] = {}
        self._depth = 0

    def size(self, tree: Regex) -> int:
        """The number of characters that the tree adds to a concatenation."""
        return self._sizes[tree]

    def _make(self, kind: type, *fields: Hashable) -> Regex:
        tree = self._trees.get((kind, *fields))
        if tree is None:
            tree = kind(*fields)
            size = len(self.printer(tree).grouped(Binding.CONCAT).text)
            self.budget.spend(6 + size // 16)
            self._trees[kind, *fields], self._sizes[tree] = tree, size
        return tree

    def one_of(self, mask: int) -> Regex:
        if (OneOf, mask) not in self._trees:
            self.budget.spend(mask.bit_count())
        return self._make(OneOf, mask)

    def repeat(self, body: Regex, low: int, high: int | None) -> Regex:
        if high == 0 or body is EMPTY_WORD:
            return EMPTY_WORD
        if low == high == 1:
            return body
        if isinstance(body, Repeat) and body.low == 1 and (low, high) == (0, 1):
            return self.repeat(body.body, 0, body.high)
        return self._make(Repeat, body, low, high)

    def concat(self, *trees: Regex) -> Regex:
        self.budget.spend()
        if trees not in self._concats:
            stack = list(_parts(trees[0])) if trees else []
            for tree in trees[1:]:
                for part in _parts(tree):
                    stack.append(part)
                    while self._fold_neighbours(stack) or self._fold_block(stack):
                        pass
            self._concats[trees] = self._sequence(stack)
        return self._concats[trees]

    def _sequence(self, parts: Sequence[Regex]) -> Regex:
        self.budget.spend(1 + len(parts) // 4)
        return parts[0] if len(parts) == 1 else self._make(Concat, tuple(parts))

    def _fold_neighbours(self, stack: list[Regex]) -> bool:
        """x{a,b}x{c,d} → x{a+c,b+d}, at the top of the stack."""
        if len(stack) < 2:
            return False
        (body, low, high), (other, more, most) = _counted(stack[-2]), _counted(stack[-1])
        if body is not other:
            return False
        stack[-2:] = [self.repeat(body, low + more, _plus(high, most))]
        return True

    def _fold_block(self, stack: list[Regex]) -> bool:
        """xy(xy)*, x(yx)*y and (xy)*xy → (xy)+, and xyxyxyxy → (xy){4}."""
        reach = min(len(stack), _MAX_PERIOD + 1)
        self.budget.spend(1 + reach // 3)
        for behind in range(reach):
            at = len(stack) - 1 - behind
            part = stack[at]
            if isinstance(part, Repeat) and isinstance(part.body, Concat):
                start = at - len(part.body.parts) + behind
                before, after = stack[start:at], stack[at + 1 :]
                if 0 <= start <= at and (*after, *before) == part.body.parts:
                    body = self.concat(*before, *after)
                    stack[start:] = [self.repeat(body, part.low + 1, _plus(part.high, 1))]
                    return True
            if behind > 1 and part is stack[-1] and self._fold_copies(stack, behind):
                return True
        return False

    def _fold_copies(self, stack: list[Regex], period: int) -> bool:
        block, copies = stack[-period:], 1
        while stack[-period * (copies + 1) : -period * copies] == block:
            copies += 1
        # Brackets and a count take five characters.
        if (copies - 1) * sum(map(self.size, block)) <= 5:
            return False
        stack[-period * copies :] = [self.repeat(self._sequence(block), copies, copies)]
        return True

    def union(self, *trees: Regex) -> Regex:
        self.budget.spend()
        if len(trees) == 1:
            return trees[0]
        if trees not in self._unions:
            options = [option for tree in trees for option in self._options(tree)]
            options = self._merged(piece for tree in options for piece in self._expanded(tree))
            self._depth += 1
            try:
                while self._depth < _MAX_FACTORING_DEPTH and (fewer := self._factored(options)):
                    options = fewer
            finally:
                self._depth -= 1
            self._unions[trees] = self._choice(options)
        return self._unions[trees]

    def _options(self, tree: Regex) -> list[Regex]:
        """The tree as alternatives, with the empty word as one of its own."""
        if isinstance(tree, Repeat) and tree.low == 0:
            return [EMPTY_WORD, *self._options(self.repeat(tree.body, 1, tree.high))]
        return list(tree.options) if isinstance(tree, Union) else [tree]

    def _expanded(self, option: Regex) -> list[Regex]:
        """x(y|z) → xy|xz among other options, where x is shorter than the brackets."""
        parts = _parts(option)
        for index, part in enumerate(parts if len(parts) == 2 else ()):
            around = self.size(option) - self.size(part)
            if isinstance(part, Union) and around * (len(part.options) - 1) < 2:
                before, after = parts[:index], parts[index + 1 :]
                return [self.concat(*before, inner, *after) for inner in part.options]
        return [option]

    def _merged(self, options: Iterable[Regex]) -> list[Regex]:
        """a|b → [ab], and x{1,2}|x{3,4} → x{1,4}."""
        counts: dict[Regex, list[tuple[int, int | None]]] = {}
        for option in options:
            self.budget.spend(2)
            body, low, high = _counted(option)
            counts.setdefault(body, []).append((low, high))
        merged, mask = [], 0
        for body, spans in counts.items():
            for low, high in _joined(spans):
                if isinstance(body, OneOf) and high == 1:
                    mask |= body.mask
                else:
                    merged.append(self.repeat(body, low, high))
        return [self.one_of(mask), *merged] if mask else merged

    def _choice(self, options: list[Regex]) -> Regex:
        """The union of these options as they are."""
        rest = [option for option in options if option is not EMPTY_WORD]
        rest.sort(key=self._reading_order)
        if len(rest) == len(options):
            return rest[0] if len(rest) == 1 else self._make(Union, tuple(rest))
        for index, option in enumerate(rest):
            if isinstance(option, Repeat) and option.low == 1:
                rest[index] = self.repeat(option, 0, 1)
                return self._choice(rest)
        return self.repeat(self._choice(rest), 0, 1) if rest else EMPTY_WORD

    def _reading_order(self, option: Regex) -> tuple[bool, int, str]:
        """Single symbols first and groups last, and otherwise alphabetically."""
        text, _, nesting = self.printer(option)
        return not isinstance(option, OneOf), nesting, text.lstrip("([")

    def _factored(self, options: list[Regex]) -> list[Regex] | None:
        """Fewer options, by xy|xz → x(y|z) or yx|zx → (y|z)x, if that is no longer."""
        for side, end, group, whole in self._shared_ends(options):
            factored = self._factor(side, end, group, whole)
            taken = {*group, *whole}
            rest = [option for option in options if option not in taken]
            fewer = self._merged([*rest, *self._options(factored)])
            if len(fewer) < len(options) and self._width(fewer) <= self._width(options):
                return fewer
        return None

    def _width(self, options: list[Regex]) -> int:
        bars_and_brackets = len(options) + 1 if len(options) > 1 else 0
        return sum(map(self.size, options)) + bars_and_brackets

    def _shared_ends(
        self, options: list[Regex]
    ) -> list[tuple[int, Regex, list[Regex], list[Regex]]]:
        """Each (side, end, options with that end, options that add up to it), best first."""
        groups: dict[tuple[int, Regex], list[Regex]] = {}
        for option in options:
            self.budget.spend(4)
            for side in (_FRONT, _BACK) if option is not EMPTY_WORD else ():
                for end in self._ends(_parts(option)[side]):
                    groups.setdefault((side, end), []).append(option)
        found, present = [], set(options)
        for (side, end), group in groups.items():
            whole = self._options(end)
            if not present.issuperset(whole) or any(option in group for option in whole):
                whole = []
            if len(group) + bool(whole) > 1:
                found.append((side, end, group, whole))
        return sorted(found, key=lambda f: -self.size(f[1]) * (len(f[2]) + bool(f[3]) - 1))

    def _ends(self, part: Regex) -> Iterable[Regex]:
        """What can be split off either side of a part."""
        body, low, high = _counted(part)
        if low == 0 or body is part:
            return [part]
        return [part, body] if high is not None else [part, body, self.repeat(body, 0, None)]

    def _factor(self, side: int, end: Regex, group: list[Regex], whole: list[Regex]) -> Regex:
        """The union of the group, with `end` and whatever else they share taken out."""
        step = 1 if side == _FRONT else -1
        rows = [_parts(option)[::step] for option in group]
        if not whole and all(isinstance(row[0], Repeat) and row[0].body is end for row in rows):
            fewest = min(_counted(row[0])[1] for row in rows)
            end = self.repeat(end, fewest, fewest)
        rows = [(*_parts(self._without(row[0], end))[::step], *row[1:]) for row in rows]
        if whole:
            rows.append(())
        shared = [end]
        for column in zip(*rows, strict=False):
            if any(part is not column[0] for part in column):
                break
            shared.append(column[0])
        rests = [self._sequence(row[len(shared) - 1 :][::step]) for row in rows]
        return self.concat(*[*shared, self.union(*rests)][::step])

    def _without(self, part: Regex, end: Regex) -> Regex:
        """What is left of a part when one of its ends is split off."""
        if part is end:
            return EMPTY_WORD
        body, low, high = _counted(part)
        _, taken, most = (body, 1, 1) if end is body else _counted(end)
        if most is None:
            return self.repeat(body, low, low)
        return self.repeat(body, low - taken, _plus(high, -taken))


def _joined(spans: list[tuple[int, int | None]]) -> list[tuple[int, int | None]]:
    """The same whole numbers in as few spans as possible. None is no upper bound."""
    first, *rest = sorted(spans, key=lambda span: span[0])
    joined = [first]
    for low, high in rest:
        start, end = joined[-1]
        if end is not None and low > end + 1:
            joined.append((low, high))
        else:
            joined[-1] = (start, None if end is None or high is None else max(end, high))
    return joined
