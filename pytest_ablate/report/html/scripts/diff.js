// Two texts side by side, with the words in which they differ marked.

const WORDS = /[\p{Script=Latin}\p{Script=Cyrillic}\p{Script=Greek}\p{M}\d_]+|\s+|./gsu;
const MOST_WORD_PAIRS = 4_000_000;
const LONG_TEXT = 1500, CONTEXT = 300;

function commonStart(one, other, same = Object.is) {
  let count = 0;
  while (count < one.length && count < other.length && same(one[count], other[count])) count++;
  return count;
}

// The nodes of each text. Long stretches that both have, before and after the differences, are folded.
function diff(before, after) {
  const [a, b] = [before, after].map((text) => text.match(WORDS) ?? []);
  const start = commonStart(a, b);
  const end = commonStart(a.slice(start).reverse(), b.slice(start).reverse());
  const [head, tail] = [a.slice(0, start).join(""), a.slice(a.length - end).join("")];
  const middles = marked(a.slice(start, a.length - end), b.slice(start, b.length - end));
  return middles.map((middle) => [...shortened(head, "start"), ...middle, ...shortened(tail, "end")]);
}

// Marks the words outside the longest common subsequence, or all of them where that would take too long.
function marked(a, b) {
  if (a.length * b.length > MOST_WORD_PAIRS) return [[element("del", "", a.join(""))], [element("ins", "", b.join(""))]];
  const common = Array.from({ length: a.length + 1 }, () => new Uint16Array(b.length + 1));
  for (let i = a.length - 1; i >= 0; i--)
    for (let j = b.length - 1; j >= 0; j--)
      common[i][j] = a[i] === b[j] ? common[i + 1][j + 1] + 1 : Math.max(common[i + 1][j], common[i][j + 1]);

  const left = [], right = [];
  let removed = "", added = "";
  const flush = () => {
    if (removed) left.push(element("del", "", removed));
    if (added) right.push(element("ins", "", added));
    removed = added = "";
  };
  for (let i = 0, j = 0; i < a.length || j < b.length; ) {
    if (a[i] !== b[j]) {
      if (j === b.length || (i < a.length && common[i + 1][j] >= common[i][j + 1])) removed += a[i++];
      else added += b[j++];
    } else if (a[i] === " " && removed && added && a[i + 1] !== b[j + 1]) {
      // A space between two changed words joins them, so that a changed phrase reads as one.
      removed += a[i++];
      added += b[j++];
    } else {
      flush();
      left.push(a[i++]);
      right.push(b[j++]);
    }
  }
  flush();
  return [left, right];
}

// A long text, with its start or its end behind a button.
function shortened(text, hidden) {
  if (text.length <= LONG_TEXT) return [text];
  const cut = hidden === "start" ? text.length - CONTEXT : CONTEXT;
  const [first, last] = [text.slice(0, cut), text.slice(cut)];
  const rest = hidden === "start" ? first : last;
  const more = button("unfold", () => more.replaceWith(rest), `… ${counted(rest.length, "more character")}`);
  return hidden === "start" ? [more, last] : [first, more];
}

// A block for each side, under its heading. A side whose text is undefined stays empty.
function textPair(headings, texts, className = "") {
  const differ = texts.length === 2 && !texts.includes(undefined) && texts[0] !== texts[1];
  const nodes = differ ? diff(...texts) : texts.map((text) => shortened(text ?? "", "end"));
  const blocks = texts.map((text, side) =>
    text === undefined ? element("div") : element("div", "", element("p", "role", headings[side]), element("pre", "", ...nodes[side])),
  );
  return element("div", `sides ${className}`, ...blocks);
}

