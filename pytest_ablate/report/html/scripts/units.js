// Writing figures, in the same way as verdict/figures.py does.

function counted(count, noun) {
  return `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
}

function threeDigits(value) {
  return value.toLocaleString("en", Math.abs(value) >= 100 ? { maximumFractionDigits: 0 } : { maximumSignificantDigits: 3 });
}

function duration(seconds) {
  const size = Math.abs(seconds);
  if (size === 0 || size >= 1) return `${threeDigits(seconds)}s`;
  return size >= 1e-3 ? `${threeDigits(seconds * 1e3)}ms` : `${threeDigits(seconds * 1e6)}µs`;
}

function written(value, unit) {
  if (value === null || value === undefined) return "n/a";
  if (unit === "share") return `${(value * 100).toFixed(1)}%`;
  if (unit === "dollars") return `$${value > 0 && value < 0.1 ? threeDigits(value) : value.toFixed(2)}`;
  if (unit === "seconds") return duration(value);
  return unit === "milliseconds" ? duration(value / 1000) : threeDigits(value);
}

// The size of a difference, without its sign.
function difference(delta, unit) {
  return written(Math.abs(delta), unit).replace("%", "pp");
}

// The first figure in a cell, to sort by. NaN where it has none.
function figureIn(text) {
  const found = text.match(/^([+-]?)\$?([\d,]*\.?\d+(?:e[+-]?\d+)?|∞)(µs|ms)?/);
  if (!found) return NaN;
  const size = found[2] === "∞" ? Infinity : Number(found[2].replaceAll(",", ""));
  return (found[1] === "-" ? -size : size) * ({ µs: 1e-6, ms: 1e-3 }[found[3]] ?? 1);
}

