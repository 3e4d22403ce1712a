// The table of a study's cases: its filters, its order, and the one case that is open.

const PAGE = 20, TIE = 1e-9;
// Each outcome's label, and its test of a case.
const OUTCOMES = {
  "": ["any", () => true],
  lost: ["lost", (c) => c.gain < -TIE],
  won: ["won", (c) => c.gain > TIE],
  unchanged: ["unchanged", (c) => Math.abs(c.gain) <= TIE],
  wrong: ["both wrong", (c) => c.areWrong],
  raised: ["raised", (c) => c.raised.includes(true)],
};

class CaseTable {
  constructor(section, cases) {
    Object.assign(this, { section, cases, listed: null });
    this.body = section.querySelector("tbody");
    this.more = section.querySelector(".pager button");
    this.more.addEventListener("click", () => this.extend()[0].querySelector("button").focus());
    this.makeControls();
    this.headers = [...section.querySelectorAll("thead th")];
    sortable(this.headers, (order) => this.choose({ sort: order, case: "" }));
  }

  makeControls() {
    const { strategies, metrics, fields } = this.cases;
    const named = (labels) => labels.map((label) => [label, label]);
    const selects = [
      ["baseline", named(strategies), strategies.length > 2],
      ["candidate", named(strategies), strategies.length > 2],
      ["outcome", Object.entries(OUTCOMES).map(([value, [label]]) => [value, label]), true],
      ["metric", named(metrics.map(({ name }) => name)), metrics.length > 1],
      ...fields.map(({ name, labels }) => [name, [["", "any"], ...named(labels)], labels.length > 1]),
    ];
    this.controls = new Map([["search", this.section.querySelector("input")]]);
    for (const [key, options] of selects.filter(([, , isShown]) => isShown)) {
      this.controls.set(key, element("select", "", ...options.map(([value, label]) => new Option(label, value))));
      this.controls.get(key).setAttribute("aria-label", key.replace("slice.", ""));
      this.section.querySelector(".controls").append(element("label", "", key.replace("slice.", ""), this.controls.get(key)));
    }
    for (const [key, control] of this.controls)
      control.addEventListener("input", () => this.choose({ [key]: control.value, case: "", in: "", seed: "" }, { replace: key === "search" }));
  }

  // The address is of one study, so a choice in another one drops the filters of the first.
  choose(choices, options) {
    const stale = this.isChosen ? [] : [...address.read().keys()].filter((key) => !/^(theme|table\d+)$/.test(key));
    const study = document.querySelectorAll(".cases").length > 1 ? { study: this.cases.study } : {};
    address.change({ ...Object.fromEntries(stale.map((key) => [key, ""])), ...study, ...choices }, options);
  }

  draw(chosen, isChosen, hasArrived) {
    this.isChosen = isChosen;
    const view = (this.view = this.viewOf(chosen));
    for (const [key, control] of this.controls) if (control.value !== view.choices[key]) control.value = view.choices[key];
    const wanted = this.indexOf(chosen.get("case"), chosen.get("in"));
    const listed = JSON.stringify([view.choices, view.sort]);
    const hasChanged = listed !== this.listed || (wanted >= 0 && !this.lines.has(wanted));
    if (hasChanged) this.list(wanted, listed);
    this.section.querySelector(".missing").hidden = wanted >= 0 || !chosen.has("case");
    // With no case in the address, the first is open, unless the reader has just closed it.
    const first = chosen.has("case") || !(hasChanged || hasArrived) ? -1 : (this.found[0]?.index ?? -1);
    this.open(wanted >= 0 ? wanted : first);
    if (hasArrived && isChosen && [...chosen.keys()].some((key) => !/^(theme|table\d+)$/.test(key))) {
      (this.lines.get(wanted) ?? this.section).scrollIntoView();
      this.lines.get(wanted)?.querySelector("button").focus({ preventScroll: true });
    }
  }

  // The choices of an address, with a default for each that it lacks. A value that no case has matches none.
  viewOf(chosen) {
    const { strategies, metrics, fields } = this.cases;
    const pair = ["baseline", "candidate"].map((key, side) => (strategies.includes(chosen.get(key)) ? strategies.indexOf(chosen.get(key)) : this.cases.pair[side]));
    const metric = metrics.find(({ name }) => name === chosen.get("metric")) ?? metrics[0];
    const choices = {
      ...Object.fromEntries(["search", ...fields.map(({ name }) => name)].map((key) => [key, chosen.get(key) ?? ""])),
      outcome: Object.hasOwn(OUTCOMES, chosen.get("outcome")) ? chosen.get("outcome") : "",
      baseline: strategies[pair[0]],
      candidate: strategies[pair[1]],
      metric: metric?.name ?? "",
    };
    const words = [...choices.search.toLowerCase().matchAll(/"([^"]+)"|[^\s"]+/g)].map((found) => found[1] ?? found[0]);
    return { choices, pair, metric, words, sort: Number(chosen.get("sort")), seed: chosen.get("seed") };
  }

  indexOf(id, task) {
    return id === null ? -1 : this.cases.ids.findIndex((own, index) => own === id && (task === null || this.cases.label("task", index) === task));
  }

  summaryOf(index) {
    const { pair, metric } = this.view;
    const values = pair.map((side) => metric?.values[side][index] ?? null);
    const sign = metric?.direction === "lower" ? -1 : 1;
    const isWrong = (value) => value !== null && metric.halfway !== null && sign * (value - metric.halfway) < 0;
    const delta = values.includes(null) ? NaN : values[1] - values[0];
    return { index, values, delta, gain: sign * delta, areWrong: values.every(isWrong), raised: pair.map((side) => this.cases.raised[side].has(index)) };
  }

  list(wanted, listed) {
    const { cases, view } = this;
    const filters = cases.fields.filter(({ name }) => view.choices[name]).map(({ name, codes, labels }) => [codes, labels.indexOf(view.choices[name])]);
    const hasOutcome = OUTCOMES[view.choices.outcome][1];
    this.found = [];
    for (let index = 0; index < cases.ids.length; index++) {
      if (!filters.every(([codes, code]) => code >= 0 && codes[index] === code)) continue;
      if (!view.words.every((word) => cases.searched(index).includes(word))) continue;
      const summary = this.summaryOf(index);
      if (hasOutcome(summary)) this.found.push(summary);
    }
    this.found.sort(this.order());
    // A case that a link names stands first if it is far down, or if the filters would hide it.
    const place = this.found.findIndex(({ index }) => index === wanted);
    if (wanted >= 0 && (place < 0 || place >= PAGE)) this.found = [this.summaryOf(wanted), ...this.found.filter(({ index }) => index !== wanted)];

    Object.assign(this, { listed, lines: new Map(), opened: null });
    this.body.replaceChildren();
    this.extend();
    const sentence = cases.pairs[view.pair.join(" ")];
    this.section.querySelector(".change").replaceChildren(...(sentence ? [element("span", "", `${view.choices.candidate} vs ${view.choices.baseline} `), sentence] : []));
    showOrder(this.headers, view.sort);
  }

  // By a column; or else errors with no score, losses, other errors, gains, and what both got wrong.
  order() {
    const { cases, view } = this;
    const columns = [(c) => cases.ids[c.index], (c) => cases.label("capability", c.index), (c) => c.values[0] ?? NaN, (c) => c.values[1] ?? NaN, (c) => c.gain];
    const column = columns[Math.abs(view.sort) - 1];
    if (column) return (a, b) => inOrder(column(a), column(b), view.sort);
    const kind = (c) => (c.raised.includes(true) && isNaN(c.gain) ? 0 : c.gain < -TIE ? 1 : c.raised.includes(true) ? 2 : c.gain > TIE ? 3 : c.areWrong ? 4 : 5);
    // The cases come in the verdict's own order, which is for its pair and its metric.
    const isAsJudged = String(view.pair) === String(cases.pair) && view.metric === cases.metrics[0];
    for (const c of this.found) c.kind = kind(c);
    return (a, b) => a.kind - b.kind || (!isAsJudged && Math.abs(b.gain) - Math.abs(a.gain)) || a.index - b.index;
  }

  extend() {
    const next = this.found.slice(this.lines.size, this.lines.size + PAGE);
    for (const summary of next) this.lines.set(summary.index, this.body.appendChild(this.line(summary)));
    const status = `${this.lines.size.toLocaleString("en")} of ${this.found.length.toLocaleString("en")} shown`;
    this.section.querySelector("[role=status]").textContent = this.found.length ? status : "No case matches";
    this.more.hidden = this.lines.size === this.found.length;
    return next.map(({ index }) => this.lines.get(index));
  }

  line({ index, values, delta, gain, raised, areWrong }) {
    const { cases, view } = this;
    const [id, capability, whole] = [cases.ids[index], cases.label("capability", index), cases.whole(index)];
    const fields = whole?.fields.map(([, text]) => whole.texts[text]).filter((text) => text !== capability) ?? [];
    const longest = fields.reduce((best, text) => (text.length > best.length ? text : best), "");
    const toggle = button("", () => this.choose(this.opened?.index === index ? { case: "", in: "", seed: "" } : this.linkTo(index)), element("code", "", id), " ", element("span", "", longest.slice(0, 200)));
    toggle.setAttribute("aria-expanded", false);
    const words = view.metric?.direction ? ["▼ lost", "▲ won"] : ["▼ fell", "▲ rose"];
    const change = Math.abs(gain) > TIE ? `${words[Number(gain > 0)]} ${difference(delta, view.metric.unit)}` : areWrong ? "both wrong" : isNaN(gain) ? "" : "unchanged";
    const line = element(
      "tr",
      raised.includes(true) ? "doubt" : gain < -TIE && view.metric.direction ? "bad" : gain > TIE && view.metric.direction ? "good" : "",
      element("th", "", toggle),
      element("td", "", capability),
      ...values.map((value, side) => element("td", "", value === null && raised[side] ? "raised" : written(value, view.metric?.unit))),
      element("td", "", [change, raised.includes(true) && "⚠ raised"].filter(Boolean).join(", ")),
    );
    line.firstChild.scope = "row";
    return line;
  }

  // Several tasks may have a case of one id.
  linkTo(index) {
    const id = this.cases.ids[index];
    return { case: id, in: this.indexOf(id, null) === index ? "" : this.cases.label("task", index), seed: "" };
  }

  open(index) {
    const hadFocus = this.opened?.row.contains(document.activeElement);
    this.opened?.row.remove();
    this.lines.get(this.opened?.index)?.querySelector("button").setAttribute("aria-expanded", false);
    this.opened = null;
    if (index < 0) return;
    const chooseSeed = (seed) => this.choose({ ...this.linkTo(index), seed }, { replace: true });
    const cell = element("td", "", ...caseView(this.cases, index, { ...this.view, delta: this.summaryOf(index).delta }, chooseSeed));
    cell.colSpan = this.headers.length;
    this.opened = { index, row: element("tr", "detail", cell) };
    const line = this.lines.get(index);
    line.after(this.opened.row);
    line.querySelector("button").setAttribute("aria-expanded", true);
    if (hadFocus) cell.querySelector("[aria-pressed=true]")?.focus({ preventScroll: true });
    // Closing a long case above this one moves it up, perhaps out of sight.
    if (line.contains(document.activeElement)) line.scrollIntoView({ block: "nearest" });
  }
}

