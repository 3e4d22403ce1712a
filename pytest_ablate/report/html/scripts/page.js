// Starts the page: the theme, the tables, and each study's cases.

function themeSwitch() {
  const [control, { dataset }] = [document.getElementById("theme"), document.documentElement];
  const usual = () => (matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light");
  control.hidden = false;
  control.addEventListener("click", () => address.change({ theme: (dataset.theme || usual()) === "dark" ? "light" : "dark" }, { replace: true }));
  // A link to a case names no theme, and keeps the one in use.
  return (chosen) => (dataset.theme = chosen.get("theme") ?? dataset.theme ?? "");
}

// The address is of the study that it names; or else of the first that has its case.
function caseTables(tables) {
  return (chosen, hasArrived) => {
    const isNamed = ({ cases }) => (chosen.has("study") ? cases.study === chosen.get("study") : cases.ids.includes(chosen.get("case")));
    const owner = tables.find(isNamed) ?? tables[0];
    for (const table of tables) table.draw(table === owner ? chosen : new URLSearchParams(), table === owner, hasArrived);
  };
}

async function start() {
  const figures = [...document.querySelectorAll("table.figure")].map((table, place) => figureTable(table, `table${place + 1}`));
  address.views.push(themeSwitch(), ...figures);
  address.draw(false);
  const sections = [...document.querySelectorAll("section:has(.cases)")];
  const tables = await Promise.all(sections.map(async (section) => new CaseTable(section, await Cases.of(section))));
  address.views.push(caseTables(tables));
  // A link to a study's heading is an ordinary anchor, and chooses nothing.
  const arrive = () => address.draw(location.hash.includes("="));
  addEventListener("hashchange", arrive);
  addEventListener("pageshow", ({ persisted }) => persisted && address.draw(false));
  document.addEventListener("click", ({ target }) => target.closest("a")?.hash === location.hash && arrive());
  arrive();
  // So that the first search is as quick as the others.
  setTimeout(() => tables.forEach(({ cases }) => cases.ids.forEach((_, index) => cases.searched(index))), 50);
}

start();
