// Which ops a text in the search box means.
//
// Words that occur together somewhere are one term, and an op must match every term. So in
// "matmul OFT block" the terms are "matmul" and "oft block", and "OftNet / BasicBlock" is no match.

const SEARCHED = ["name", "category", "shape", "bound", "region", "loc", "source"].filter(
  (name) => data.ops[name],
);

/** A number is matched whole, so that "#1" is not "#12". */
function hasTerm(text, term) {
  const lower = `${text ?? ""}`.toLowerCase().replace(/\s+/g, " ");
  for (let at = -1; (at = lower.indexOf(term, at + 1)) >= 0;)
    if (!/\d\d/.test(term.at(-1) + lower[at + term.length])) return true;
  return false;
}

/** A test of an op, and whether any text on the page has the term. */
function matcher(term) {
  const fields = SEARCHED.map((name) => [
    name,
    new Set(data.ops[name].values.filter((text) => hasTerm(text, term))),
  ]).filter(([, texts]) => texts.size);
  // A bare number is an ID or a size, and not every layer and pass that has it.
  const spans = /^\d+$/.test(term) ? [] : data.spans.filter((span) => hasTerm(span.name, term));
  const inSpan = new Uint8Array(ops.length);
  for (const span of spans) inSpan.fill(1, indexAt(span.first), indexAt(span.last + 1));
  const named = /^\d+$/.test(term) && opOf(+term);
  return {
    occurs: fields.length + spans.length > 0,
    test: (op) =>
      op === named || inSpan[op.index] || fields.some(([name, set]) => set.has(op[name])),
  };
}

function searched(members, text) {
  const words = text.toLowerCase().split(/\s+/).filter(Boolean);
  while (words.length) {
    let length = 1;
    while (length < words.length && matcher(words.slice(0, length + 1).join(" ")).occurs) length++;
    members = members.filter(matcher(words.splice(0, length).join(" ")).test);
  }
  return members;
}
