// Sorting tables by a column, and folding away the rows of a long one.

const COLLATOR = new Intl.Collator("en", { numeric: true });

// An order is a column's number from 1, and negative for the reverse. What has no figure comes last either way.
function inOrder(one, other, order) {
  if (typeof one === "string") return Math.sign(order) * COLLATOR.compare(one, other);
  return isNaN(one) - isNaN(other) || Math.sign(order) * (one - other) || 0;
}

// A click sorts upwards, the next downwards, and a third goes back to the table's own order.
function sortable(headers, choose) {
  headers.forEach((header, place) => {
    const next = () => ({ ascending: -place - 1, descending: "" })[header.getAttribute("aria-sort")] ?? place + 1;
    header.replaceChildren(button("sort", () => choose(next()), ...header.childNodes));
  });
}

function showOrder(headers, order) {
  headers.forEach((header, place) => {
    if (place + 1 === Math.abs(order)) header.setAttribute("aria-sort", order > 0 ? "ascending" : "descending");
    else header.removeAttribute("aria-sort");
  });
}

// Returns the function that draws the table from the address.
function figureTable(table, key) {
  const [headers, rows] = [[...table.querySelectorAll("thead th")], [...table.tBodies[0].rows]];
  let shown = Number(table.dataset.shown), drawn;
  const fold = () => [...table.tBodies[0].rows].forEach((row, place) => (row.hidden = place >= shown));
  if (shown < rows.length) {
    const more = button("more", () => ((shown = rows.length), fold(), more.remove()), `Show ${counted(rows.length - shown, "more row")}`);
    table.after(more);
  }
  if (rows.length > 2) sortable(headers, (order) => address.change({ [key]: order }));

  return (chosen) => {
    const order = Number(chosen.get(key)) || 0;
    if (order === drawn) return;
    drawn = order;
    const header = headers[Math.abs(order) - 1];
    const isText = header === headers[0] || header?.classList.contains("words");
    const valueOf = (row) => (isText ? String : figureIn)(row.cells[header.cellIndex].textContent);
    table.tBodies[0].append(...(header ? rows.toSorted((a, b) => inOrder(valueOf(a), valueOf(b), order)) : rows));
    showOrder(headers, order);
    fold();
  };
}

