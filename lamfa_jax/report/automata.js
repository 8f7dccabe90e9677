// An automaton over the page's symbols, from a table that page.py wrote. -1 is the rejecting sink.

const MAX_COMPARED_EDGES = 300_000;

function groupBy(items, keyOf) {
  const groups = new Map();
  for (const item of items) {
    const key = keyOf(item);
    if (!groups.has(key)) groups.set(key, []);
    groups.get(key).push(item);
  }
  return groups;
}

class Automaton {
  constructor(symbols, { columns, rows, accepting }) {
    this.symbols = symbols;
    this.accepting = accepting;
    this.columnOf = new Map(symbols.map((symbol, index) => [symbol, columns[index]]));
    this.symbolsOf = groupBy(symbols, (symbol) => this.columnOf.get(symbol));
    this.sources = rows.map(() => new Set());
    this.rows = rows.map((row, source) => {
      const targets = new Map();
      for (let at = 0; at < row.length; at += 2) {
        targets.set(row[at], row[at + 1]);
        this.sources[row[at + 1]].add(source);
      }
      return targets;
    });
  }

  has(state) {
    return state === 0 || this.sources[state]?.size > 0;
  }

  successor(state, symbol) {
    return this.rows[state]?.get(this.columnOf.get(symbol)) ?? -1;
  }

  // The states that the word passes, up to its first forbidden step.
  run(word) {
    const states = [0];
    for (const symbol of word) {
      const next = this.successor(states.at(-1), symbol);
      if (next < 0) break;
      states.push(next);
    }
    return states;
  }

  // The arrows that leave a state, each as [target, symbols].
  arrowsFrom(state) {
    const byTarget = groupBy(this.rows[state], ([, target]) => target);
    return Array.from(byTarget, ([target, edges]) => [
      target,
      edges.flatMap(([column]) => this.symbolsOf.get(column)),
    ]);
  }

  // The arrows that reach a state, each as [source, symbols].
  arrowsTo(state) {
    return Array.from(this.sources[state], (source) =>
      [source, this.arrowsFrom(source).find(([target]) => target === state)[1]]);
  }

  // A shortest word that only this one accepts, and one that only the other does, where found.
  // It runs as the slider moves, so that saving need not compare dozens of large automata.
  differences(other) {
    const kinds = groupBy(this.symbols, (x) => `${this.columnOf.get(x)} ${other.columnOf.get(x)}`);
    const examples = Array.from(kinds.values(), (symbols) => symbols[0]);
    const [ours, theirs] = [this, other].map((side) => {
      const byColumn = groupBy(examples, (symbol) => side.columnOf.get(symbol));
      return (state) => [...(side.rows[state]?.keys() ?? [])].flatMap((c) => byColumn.get(c));
    });
    const wordTo = (pair) => {
      const word = [];
      for (; pair.from; pair = pair.from) word.push(pair.symbol);
      return word.reverse();
    };
    const [found, seen, queue] = [{}, new Set(["0 0"]), [{ a: 0, b: 0 }]];
    let edges = 0;
    for (const from of queue) {
      const [here, there] = [Boolean(this.accepting[from.a]), Boolean(other.accepting[from.b])];
      if (here !== there) found[here ? "accepts" : "rejects"] ??= wordTo(from);
      if ((found.accepts && found.rejects) || edges > MAX_COMPARED_EDGES) break;
      for (const symbol of [...ours(from.a), ...theirs(from.b)]) {
        const [a, b] = [this.successor(from.a, symbol), other.successor(from.b, symbol)];
        if (!seen.has(`${a} ${b}`)) queue.push({ a, b, symbol, from });
        seen.add(`${a} ${b}`);
        edges++;
      }
    }
    return found;
  }
}
