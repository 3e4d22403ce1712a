// The address holds all that the reader chose. Whatever shows a choice draws itself from the address alone.

const address = {
  views: [],

  read() {
    return new URLSearchParams(location.hash.slice(1));
  },

  // An empty value removes its key. With `replace`, as for each letter of a search, Back skips the old view.
  change(choices, { replace = false } = {}) {
    const now = this.read();
    for (const [key, value] of Object.entries(choices)) value === "" ? now.delete(key) : now.set(key, value);
    history[replace ? "replaceState" : "pushState"](null, "", `#${now}`);
    this.draw(false);
  },

  // `hasArrived` says that a link or Back led here, and no control of the page.
  draw(hasArrived) {
    for (const view of this.views) view(this.read(), hasArrived);
  },
};

