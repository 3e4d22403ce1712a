// A study's cases, unpacked. case_list.py and case_texts.py write them.

const END_OF_RECORD = "\x1e", END_OF_TEXT = "\x1f";

function unpack(script) {
  const text = script.textContent;
  // Older browsers lack the first way, which is ten times as fast.
  const bytes = Uint8Array.fromBase64?.(text) ?? Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).text();
}

class Cases {
  static async of(section) {
    const [list, texts] = await Promise.all([...section.querySelectorAll("script")].map(unpack));
    return new Cases(JSON.parse(list), texts.split(END_OF_RECORD).slice(0, -1));
  }

  constructor(list, records) {
    Object.assign(this, list);
    this.raised = list.raised.map((cases) => new Set(cases));
    this.records = records;
    this.lowered = [];
  }

  label(field, index) {
    const { codes, labels } = this.fields.find(({ name }) => name === field);
    return labels[codes[index]];
  }

  // A case's fields, trials and texts. Null if the page had no room for them.
  whole(index) {
    if (index >= this.records.length) return null;
    const [structure, ...texts] = this.records[index].split(END_OF_TEXT);
    return { ...JSON.parse(structure), texts };
  }

  // What a search reads of a case: its id and its texts, in lower case.
  searched(index) {
    const record = this.records[index] ?? "";
    const texts = record.includes(END_OF_TEXT) ? record.slice(record.indexOf(END_OF_TEXT)) : "";
    return (this.lowered[index] ??= (this.ids[index] + texts).toLowerCase());
  }
}

