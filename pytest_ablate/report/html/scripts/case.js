// One case, opened: its fields, every seed, and the two trials of one seed side by side.

const STATUS = { error: "raised", zeroed: "raised, and scored 0", excluded: "raised, and took the case out", skipped: "skipped" };

function caseView(cases, index, view, chooseSeed) {
  const whole = cases.whole(index);
  if (!whole) return [hint("The page had no room for this case's texts. ", element("code", "", "ablate show"), " prints any case whole.")];
  const sides = [...new Set(view.pair)];
  const names = sides.map((side) => cases.strategies[side]);
  const trialsOf = (seed) => sides.map((side) => whole.trials[side].find((trial) => trial.seed === seed));
  const seeds = [...new Set(sides.flatMap((side) => whole.trials[side].map((trial) => trial.seed)))];
  const seed = seeds.includes(view.seed) ? view.seed : mostTelling(seeds, trialsOf, whole.texts, view);
  const trials = trialsOf(seed);

  const buttons = seeds.map((own) => {
    const node = button("", () => chooseSeed(own), `seed ${own}: `, trialsOf(own).map((trial) => result(trial, cases)).join(" → "));
    node.setAttribute("aria-pressed", own === seed);
    return node;
  });
  return [
    fieldList(cases, index, whole, trials),
    seeds.length > 1 && element("p", "seeds-of-case", ...buttons),
    element("div", "sides heads", ...trials.map((trial, side) => trialFacts(trial, names[side], cases))),
    ...textRows(trials, whole.texts, names),
    ...transcripts(trials, whole.texts, names),
  ];
}

function result(trial, cases) {
  if (!trial) return "not run";
  return trial.status === "ok" ? written(trial.score, cases.scoreUnit) : STATUS[trial.status].split(",")[0];
}

// The seed that holds what was searched for; or else one that raised; or else the one that moved most.
function mostTelling(seeds, trialsOf, texts, view) {
  const weight = (seed) => {
    const trials = trialsOf(seed);
    const own = trials.flatMap((trial) => [trial?.output, trial?.pred, trial?.error, ...[...(trial?.notes ?? []), ...(trial?.turns ?? [])].map(([, text]) => text)]);
    const found = view.words.filter((word) => own.some((text) => texts[text]?.toLowerCase().includes(word))).length;
    const moved = (trials.at(-1)?.score ?? NaN) - (trials[0]?.score ?? NaN);
    return [found, trials.some((trial) => trial?.error !== undefined), moved * Math.sign(view.delta) || 0, Math.abs(moved) || 0];
  };
  const weighed = seeds.map((seed) => ({ seed, weight: weight(seed) }));
  weighed.sort((a, b) => a.weight.map((part, place) => b.weight[place] - part).find(Boolean) ?? 0);
  return weighed[0]?.seed;
}

function fieldList(cases, index, whole, trials) {
  const fields = whole.fields.map(([name, text]) => [name, whole.texts[text]]);
  const gold = whole.texts[trials.at(-1)?.gold ?? trials[0]?.gold];
  if (gold !== undefined && !fields.some(([name]) => name === "gold")) fields.push(["gold", gold]);
  if (whole.group && !fields.some(([, text]) => text === whole.group)) fields.unshift(["group", whole.group]);
  const entries = [["task", cases.label("task", index)], ...fields].flatMap(([name, text]) => [
    element("dt", "", name),
    element("dd", text.includes("\n") ? "lines" : "", ...shortened(text, "end")),
  ]);
  return element("dl", "", ...entries);
}

function trialFacts(trial, name, cases) {
  if (!trial) return hint(element("b", "", name), " has no trial on this seed");
  const unitOf = (metric, value) => (cases.units[metric] === "share" && (value < 0 || value > 1) ? "number" : cases.units[metric]);
  const facts = [
    trial.status === "ok" ? trial.score !== null && `score ${result(trial, cases)}` : STATUS[trial.status],
    ...(trial.metrics ?? []).map(([metric, value]) => `${metric} ${written(value, unitOf(metric, value))}`),
    trial.seconds !== undefined && `took ${duration(trial.seconds)}`,
    trial.attempts && counted(trial.attempts, "attempt"),
  ];
  return hint(element("b", "", name), ` ${facts.filter(Boolean).join(" · ")}`);
}

// Errors, outputs, predictions and notes. Only outputs and predictions have their differences marked.
function textRows(trials, texts, names) {
  const notes = trials.map((trial) => new Map(trial?.notes));
  const headings = (kind) => names.map((name) => `${kind}, ${name}`);
  const unmarked = (kind, own, className) => {
    const blocks = own.map((text, side) => textPair([headings(kind)[side]], [texts[text]]).firstChild);
    return own.some((text) => text !== undefined) && element("div", `sides ${className}`, ...blocks);
  };
  const compared = (kind) => trials.some((trial) => trial?.[kind] !== undefined) && textPair(headings(kind), trials.map((trial) => texts[trial?.[kind]]), kind);
  const saysWhy = (trial) => texts[trial?.output]?.startsWith("failed: ");
  const rows = [
    unmarked("error", trials.map((trial) => trial?.error), "error"),
    compared("output"),
    compared("pred"),
    unmarked("failed check", trials.map((trial) => (saysWhy(trial) ? undefined : trial?.assertion)), "note"),
    ...[...new Set(notes.flatMap((own) => [...own.keys()]))].map((name) => unmarked(name, notes.map((own) => own.get(name)), "note")),
  ].filter(Boolean);
  return rows.length ? rows : [hint("No output is stored. A task stores one with Result(score, output=…).")];
}

