// The model calls of two trials, side by side and turn by turn.

const sameTurn = (one, other) => one.role === other.role && one.text === other.text;
const sameTurns = (one, other) => one.length === other.length && commonStart(one, other, sameTurn) === one.length;

// A trial's calls with their turns. A request repeats the conversation so far, so `added` has what is new in it.
function callsOf(trial, texts) {
  const turns = (trial?.turns ?? []).map(([role, text]) => ({ role, text: texts[text] }));
  const expand = (ranges) => ranges.flatMap(([start, end]) => turns.slice(start, end));
  const soFar = new Map();
  return (trial?.calls ?? []).map((call, place) => {
    const [request, reply, before] = [expand(call.request), expand(call.reply), soFar.get(call.role) ?? []];
    soFar.set(call.role, [...request, ...reply]);
    const settings = request.slice(0, 1).filter((turn) => !before.length || !sameTurn(turn, before[0]));
    const added = [...settings, ...request.slice(1 + commonStart(before.slice(1), request.slice(1), sameTurn))];
    return { ...call, number: place + 1, request, reply, added, error: texts[call.error] };
  });
}

// Rows of one call from each side. Equal requests go together, in whichever order they were made.
function paired(before, after) {
  const left = [...before];
  const take = (test) => (left.some(test) ? left.splice(left.findIndex(test), 1)[0] : undefined);
  const rows = after.map((call) => [take((other) => other.digest === call.digest), call]);
  for (const row of rows) row[0] ??= take((other) => other.role === row[1].role);
  for (const call of left) rows.splice(rows.findLastIndex(([other]) => other?.number < call.number) + 1, 0, [call, undefined]);
  return rows;
}

function callFacts(call, name) {
  if (!call) return hint(`${name} made no such call`);
  const tokens = call.input_tokens !== undefined && `${call.input_tokens.toLocaleString("en")} + ${counted(call.output_tokens ?? 0, "token")}`;
  const cost = call.cost !== undefined && written(call.cost, "dollars");
  const facts = [call.model, call.source, tokens, cost, duration(call.seconds)].filter(Boolean).join(" · ");
  return hint(element("b", "", `${name}: ${call.role ? `${call.role}'s ` : ""}call ${call.number}`), ` ${facts}`);
}

function turnRows(sides, names) {
  return Array.from({ length: Math.max(...sides.map((turns) => turns.length)) }, (_, place) => {
    const turns = sides.map((own) => own[place]);
    if (turns.length === 2 && turns[0] && turns[1] && sameTurn(...turns)) return textPair([`${turns[0].role}, on both sides`], [turns[0].text], "turn");
    return textPair(turns.map((turn, side) => `${turn?.role}, ${names[side]}`), turns.map((turn) => turn?.text), "turn");
  });
}

// One call of each side. The first two that differ are compared whole, and later ones by what is new in them.
function callRow(calls, names, isFirstApart) {
  const isWhole = isFirstApart && !calls.includes(undefined);
  const requests = calls.map((call) => (isWhole ? call.request : (call?.added ?? [])));
  const shared = isWhole ? commonStart(...requests, sameTurn) : 0;
  const replies = calls.map((call) => [...(call?.reply ?? []), ...(call?.error ? [{ role: "error", text: call.error }] : [])]);
  return element(
    "div",
    isFirstApart ? "call apart" : "call",
    isFirstApart && element("p", "mark", "▶ The first request that differs"),
    element("div", "sides", ...calls.map((call, side) => callFacts(call, names[side]))),
    shared > 0 && folded(counted(shared, "shared turn"), () => turnRows(requests.map((turns) => turns.slice(0, shared)), names)),
    isWhole && sameTurns(...requests) && hint("They differ only in an address, a header or a key."),
    ...(isWhole ? unsharedTurns(requests.map((turns) => turns.slice(shared)), names) : turnRows(requests, names)),
    ...turnRows(replies, names),
  );
}

// After a changed system prompt, the whole conversation may be the same again.
function unsharedTurns(sides, names) {
  const end = commonStart(...sides.map((turns) => turns.toReversed()), sameTurn);
  const [middle, tail] = [sides.map((turns) => turns.slice(0, turns.length - end)), sides.map((turns) => turns.slice(turns.length - end))];
  return [...turnRows(middle, names), ...(end > 1 ? [folded(counted(end, "shared turn"), () => turnRows(tail, names))] : turnRows(tail, names))];
}

function transcripts(trials, texts, names) {
  const sides = trials.map((trial) => callsOf(trial, texts));
  if (!sides.some((calls) => calls.length)) return [];
  const heading = element("h4", "", "Model calls");
  if (sides.length === 1) return [heading, ...sides[0].map((call) => callRow([call], names, false))];

  const rows = paired(...sides);
  const sameRequest = ([one, other]) => one?.digest === other?.digest;
  const isShared = (row) => sameRequest(row) && sameTurns(row[0].reply, row[1].reply) && row[0].error === row[1].error;
  // A judge's request differs because the answers did, so it is no cause. A side with no calls is on record.
  const firstApart = sides.every((calls) => calls.length) && rows.find((row) => !sameRequest(row) && !(row[0] ?? row[1]).role);
  const nodes = [heading];
  for (let place = 0; place < rows.length; ) {
    const start = place;
    while (place < rows.length && isShared(rows[place])) place++;
    const alike = rows.slice(start, place);
    if (alike.length) nodes.push(folded(`${counted(alike.length, "call")} that both made alike`, () => alike.map((row) => callRow(row, names, false))));
    else nodes.push(callRow(rows[place], names, rows[place++] === firstApart));
  }
  return nodes;
}

