// The data that data.py packed.

async function unpack(text) {
  const bytes =
    Uint8Array.fromBase64?.(text) ?? Uint8Array.from(atob(text), (c) => c.charCodeAt(0));
  return new Response(
    new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip")),
  ).json();
}

function decode({ steps, values, codes }) {
  let last = 0;
  return steps?.map((step) => (last += step)) ?? codes?.map((code) => values[code]) ?? values;
}

/** Rows that read through to the columns, which is far quicker than copying every cell. */
function records(columns) {
  class Row {
    constructor(index) {
      this.index = index;
    }
  }
  for (const [name, column] of Object.entries(columns)) {
    const values = decode(column);
    Object.defineProperty(Row.prototype, name, {
      get() {
        return values[this.index];
      },
    });
  }
  const { steps, codes, values } = Object.values(columns)[0];
  return (steps ?? codes ?? values).map((_, index) => new Row(index));
}

const data = await unpack($("#data").textContent);
// A plan has estimates, and no kernel times.
const [TIME, formatTime] = data.measured ? ["kernel_ns", duration] : ["estimate_ns", estimate];
const [ops, distinct] = [records(data.ops), records(data.distinct)];
const shortNames = new Map(data.short_names);
const byId = new Map();
for (const op of ops) byId.set(op.id, op);
const indexAt = (position) => firstIndex(ops.length, (n) => ops[n].position >= position);
const beside = new Set(data.beside); // the prefetcher has no share of kernel time
const timeOfAll = (members) => sum(members, (op) => (beside.has(op.id) ? null : op[TIME]));
const opsIn = (span) => ops.slice(indexAt(span.first), indexAt(span.last + 1));
const spansAround = (op) =>
  data.spans.filter((span) => span.first <= op.position && op.position <= span.last);
data.spans.forEach((span, n) => (span.key = `part-${n}`));

/** The op that has a row of this ID, on any chip. */
function opOf(id) {
  if (byId.has(id)) return byId.get(id);
  const row = decode(data.other_chips.id).indexOf(id);
  return row < 0 ? undefined : ops[indexAt(decode(data.other_chips.position)[row])];
}

// Source lines, by names such as "0-12": the file's index, and the line's number.
const sourceLines = new Map();
data.files.forEach((file, n) => {
  for (const line of file.lines) {
    Object.assign(line, {
      file,
      name: `${n}-${line.number}`,
      label: `${file.name}:${line.number}`,
    });
    sourceLines.set(line.name, line);
  }
});
const lineLink = (name, ...text) => make("a", { href: `#line-${name}` }, text);

// Each chip's rows lie together, in the order that they start.
const [rowChip, rowId, rowStart, rowTime] = ["chip", "op", "start_ns", "kernel_ns"].map((name) =>
  decode(data.rows[name]),
);
const rowOp = rowId.map((id) => byId.get(id));
const lanes = [];
rowChip.forEach((chip, row) => {
  if (lanes.at(-1)?.chip !== chip) lanes.push({ chip, first: row });
  lanes.at(-1).stop = row + 1;
});
function rowsOf(op) {
  const rows = [];
  for (let row = -1; (row = rowOp.indexOf(op, row + 1)) >= 0;) rows.push(row);
  return rows;
}
