// Words to and from the text that a reader types or pastes.

const QUOTED = /'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"/s;
const LIST_ITEM = new RegExp(`${QUOTED.source}|[^\\s,'"]+`, "gs");
const ONE_STRING = new RegExp(`^(?:${QUOTED.source})$`, "s");

// A symbol as typed, or in quotes if it holds something invisible.
function show(symbol) {
  return /^[^\p{Z}\p{C}]+$/u.test(symbol) ? symbol : JSON.stringify(symbol);
}

function showAll(symbols) {
  return symbols.map((symbol) => (symbol === "," ? '","' : show(symbol))).join(", ");
}

// The content of a string as Python or JSON writes it.
function unquote(text) {
  const escape = /\\(x[\da-fA-F]{2}|u[\da-fA-F]{4}|U000[\da-fA-F]{5}|.)/gs;
  return text.slice(1, -1).replace(escape, (_, code) =>
    code.length > 1
      ? String.fromCodePoint(parseInt(code.slice(1), 16))
      : ({ n: "\n", r: "\r", t: "\t", b: "\b", f: "\f" }[code] ?? code));
}

class Alphabet {
  constructor(symbols, [opening, closing]) {
    Object.assign(this, { opening, closing, known: new Set(symbols) });
    this.longest = symbols.reduce((most, symbol) => Math.max(most, symbol.length), 0);
    this.characters = symbols.every((symbol) => [...symbol].length === 1);
    this.spaced = !this.characters && !symbols.some((symbol) => /\s/.test(symbol));
  }

  // Text that reads as the word, and to which more symbols can be typed.
  spell(word) {
    const [before, after] = this.spaced ? ["", " "] : [this.opening, this.closing];
    return word.map((symbol) => before + symbol + after).join("");
  }

  // As the summary quotes a word.
  quote(word) {
    const quoted = (text) => `'${JSON.stringify(text).slice(1, -1).replaceAll("'", "\\'")}'`;
    return this.characters ? quoted(word.join("")) : `[${word.map(quoted).join(", ")}]`;
  }

  // The first way to read the text that has no unknown symbol, or else the one with most known.
  read(text) {
    const isKnown = (word) => word.every((symbol) => this.known.has(symbol));
    const trimmed = text.trim();
    const split = (by) => trimmed.split(by).map((piece) => piece.trim()).filter(Boolean);
    const separated = this.spaced && /\s/.test(text.replace(/\n$/, ""));
    const readings = [
      ...(this.characters ? [[...text], [...trimmed]] : []),
      ...(separated ? [split(/\s+/).flatMap((piece) => this.unbracket(piece))] : []),
      ...(separated || this.characters ? [] : [this.scan(text)]),
      ...[/[\n\t]/, /[\n,]/, /[\n;]/, /[\n|]/, /[\s,;]+/].map(split),
    ];
    if (isKnown(readings[0])) return readings[0];
    if (/^\[.*\]$|^\(.*\)$/s.test(trimmed)) {
      const items = trimmed.slice(1, -1).match(LIST_ITEM) ?? [];
      const list = items.map((item) => (ONE_STRING.test(item) ? unquote(item) : item));
      if (isKnown(list) || items.every((item) => ONE_STRING.test(item))) return list;
      readings.push(list);
    }
    if (ONE_STRING.test(trimmed)) return this.read(unquote(trimmed));
    const score = (word) => word.filter((symbol) => this.known.has(symbol)).length;
    return readings.find(isKnown) ?? readings.reduce((a, b) => (score(b) > score(a) ? b : a));
  }

  unbracket(piece) {
    return this.opening && piece.startsWith(this.opening) ? this.scan(piece) : [piece];
  }

  // Symbols run together. What is unknown is taken whole, from one space or bracket to another.
  scan(text) {
    const word = [];
    let [start, before] = [0, 0]; // The last boundary, in the text and in the word.
    for (let at = 0; at < text.length; ) {
      const bracket = this.opening && text.startsWith(this.opening, at);
      if (bracket || /\s/.test(text[at]) || /\s/.test(text[at - 1] ?? " ")) {
        [start, before] = [at, word.length];
      }
      const closed = bracket ? text.indexOf(this.closing, at + 1) : -1;
      const symbol = this.symbolAt(text, at);
      if (closed >= 0) {
        word.push(text.slice(at + this.opening.length, closed));
        at = closed + this.closing.length;
        [start, before] = [at, word.length];
      } else if (symbol) {
        word.push(symbol);
        at += symbol.length;
      } else if (/\s/.test(text[at])) {
        at++;
      } else {
        do at++;
        while (at < text.length && !(/\s/.test(text[at - 1] + text[at]) && this.symbolAt(text, at)));
        word.splice(before, Infinity, text.slice(start, at).trim());
      }
    }
    return word;
  }

  // The longest that fits.
  symbolAt(text, at) {
    for (let length = Math.min(this.longest, text.length - at); length > 0; length--) {
      if (this.known.has(text.slice(at, at + length))) return text.slice(at, at + length);
    }
    return "";
  }
}
