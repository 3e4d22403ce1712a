"use strict";

const PAGE = 12;

// Users' text only ever enters the page as text nodes, through here.
function element(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children);
  return node;
}

// Both texts as nodes, with the words outside their longest common subsequence marked.
function diff(before, after) {
  const [a, b] = [before, after].map((text) => text.match(/[\p{Script=Latin}\p{Script=Cyrillic}\p{Script=Greek}\p{M}\d_]+|\s+|./gsu) ?? []);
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

function detail(change, names) {
  const fields = [["task", change.task], ...change.fields].flatMap(([name, value]) => [
    element("dt", "", name),
    element("dd", value.includes("\n") ? "lines" : "", value),
  ]);
  const texts = change.outputs.includes(null) ? change.outputs.map((text) => [text]) : diff(...change.outputs);
  const sides = names.map((name, side) => {
    const scores = change.scores[side];
    const about = scores.includes(" ") ? `seed ${change.seeds[side]} shown; scores ${scores}` : scores && `score ${scores}`;
    const output = change.outputs[side] === null ? element("p", "hint", "No output is stored.") : element("pre", "", ...texts[side]);
    return element("div", "", element("p", "", element("b", "", name), " ", element("span", "hint", about)), output);
  });
  const cell = element("td", "", element("dl", "", ...fields), element("div", "sides", ...sides));
  cell.colSpan = 5;
  return element("tr", "detail", cell);
}

function row(change, names) {
  const longest = change.fields.reduce((best, [, value]) => (value.length > best.length && value !== change.capability ? value : best), "");
  const toggle = element("button", "", element("code", "", change.id), " ", element("span", "", longest.slice(0, 200)));
  const lost = change.gain < 0;
  const line = element(
    "tr",
    lost ? "bad" : "good",
    element("th", "", toggle),
    element("td", "", change.capability),
    ...change.values.map((value) => element("td", "", String(value))),
    element("td", "", `${lost ? "▼ lost" : "▲ won"} by ${Math.abs(change.gain)}`),
  );
  line.firstChild.scope = "row";
  toggle.setAttribute("aria-expanded", false);
  toggle.addEventListener("click", () => {
    const open = toggle.getAttribute("aria-expanded") === "true";
    toggle.setAttribute("aria-expanded", !open);
    if (open) line.nextSibling.remove();
    else line.after(detail(change, names));
  });
  return line;
}

function browse(section) {
  const { pairs, cases } = JSON.parse(section.querySelector("script").textContent);
  const [search, pair, side, body, status, more] = ["input", "select.pair", "select.side", "tbody", "[role=status]", ".pager button"].map(
    (selector) => section.querySelector(selector),
  );
  // The cases come ranked. A stable sort puts the losses first and keeps that order within each side.
  cases.sort((a, b) => Math.sign(a.gain) - Math.sign(b.gain));
  let found, shown;

  function extend() {
    const rows = found.slice(shown, shown + PAGE).map((change) => row(change, pairs[change.pair]));
    body.append(...rows);
    shown += rows.length;
    status.textContent = found.length ? `${shown.toLocaleString("en")} of ${found.length.toLocaleString("en")} shown` : "No case matches";
    more.hidden = shown === found.length;
    return rows.map((line) => line.querySelector("button"));
  }

  // Opens the case of this id if it is on the first page, and otherwise the first.
  function filter(id) {
    const words = search.value.toLowerCase().split(/\s+/).filter(Boolean);
    const text = (c) => (c.text ??= [c.id, c.capability, c.task, ...c.fields.map(([, value]) => value), ...c.outputs].join("\n").toLowerCase());
    found = cases.filter(
      (c) => c.pair === pair.selectedIndex && c.gain * side.value >= 0 && words.every((word) => text(c).includes(word)),
    );
    shown = 0;
    body.replaceChildren();
    const toggles = extend();
    const toggle = toggles[found.findIndex((c) => c.id === id)] ?? toggles[0];
    toggle?.click();
    return toggle;
  }

  for (const control of [search, pair, side]) control.addEventListener("input", () => filter());
  for (const link of document.querySelectorAll(`a[href="#${section.id}"]`))
    link.addEventListener("click", (event) => {
      if (![...pair.options].some((option) => option.value === link.dataset.pair)) return;
      event.preventDefault();
      [search.value, side.value, pair.value] = ["", "0", link.dataset.pair];
      const toggle = filter(link.dataset.case);
      section.scrollIntoView();
      toggle?.focus();
    });
  more.addEventListener("click", () => extend()[0].focus());
  filter();
}

document.querySelectorAll(".changes").forEach(browse);

const theme = document.getElementById("theme");
theme.hidden = false;
theme.addEventListener("click", () => {
  const { dataset } = document.documentElement;
  const current = dataset.theme ?? (matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light");
  dataset.theme = current === "dark" ? "light" : "dark";
});
