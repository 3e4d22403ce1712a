// Making elements. Users' text only ever enters the page as text nodes, through here.

function element(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children.filter((child) => child !== null && child !== undefined && child !== false));
  return node;
}

function button(className, onClick, ...children) {
  const node = element("button", className, ...children);
  node.type = "button";
  node.addEventListener("click", onClick);
  return node;
}

// A part that is closed at first. Its content is made when it is opened.
function folded(summary, makeContent) {
  const node = element("details", "fold", element("summary", "", summary));
  node.addEventListener("toggle", () => node.append(...makeContent()), { once: true });
  return node;
}

function hint(...children) {
  return element("p", "hint", ...children);
}

