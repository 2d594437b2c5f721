// One op's details, in a panel over the page.

/** Whose time an op on several chips has. */
function whose(op) {
  if (!(op.chips > 1)) return "";
  if (data.by_chip) return `, this chip's own, of ${op.chips} chips`;
  return `, the ${op.collective ? "mean" : "slowest"} of ${op.chips} chips`;
}

/** `askedId` is the ID in the link, which may be another chip's. */
function fillPanel(op, askedId) {
  const [details, group, rows] = [data.details[op.distinct], distinct[op.distinct], rowsOf(op)];
  const pairs = (list) =>
    list?.length &&
    make(
      "dl",
      {},
      list
        .filter(([, v]) => v != null)
        .map(([k, v]) => [make("dt", {}, k), make("dd", {}, typeof v == "object" ? v : `${v}`)]),
    );
  const list = (items) =>
    items?.length &&
    make(
      "ul",
      {},
      items.map((item) => make("li", {}, item)),
    );
  const part = (title, content) => content && [make("h3", {}, title), content];
  const button = (text, onclick, possible) =>
    make("button", { onclick, disabled: !possible }, text);
  const neighbour = (text, other, n) =>
    button(text, () => (openOp(other), dialog.querySelectorAll("button")[n].focus()), other);
  const slowest = rows.reduce((a, b) => (rowTime[b] > rowTime[a] ? b : a), rows[0]);
  const show = (text, section, possible) =>
    $(`#${section}`) && button(text, () => (closePanel(), reveal(section, op)), possible);
  const cores = `${op.cores ?? "unknown"}${details?.available_cores ? ` of ${details.available_cores}` : ""}`;
  const repeats =
    group?.count > 1
      ? [
          make("a", { href: `#like-${op.id}` }, whole(group.count)),
          `, with ${formatTime(group[TIME])} in all`,
        ]
      : null;
  const estimated = [
    ["Estimate", `${estimate(op.estimate_ns)}. ${$("#error")?.textContent}`],
    ["Floor", op.floor_ns == null ? prose(`unknown: ${op.floor_unknown}`) : duration(op.floor_ns)],
    ["Cores", cores],
    ["Fidelity", group?.fidelity],
    ["Calls like it", repeats],
  ];
  const place = data.places[op.place];
  const makers = op.reads?.map((id) => {
    const maker = byId.get(id);
    return maker
      ? [link(maker, `ID ${id} ${nameOf(maker)}`), ` ${maker.source ?? ""}`]
      : `ID ${id}`;
  });
  const figures =
    op.category == "Host"
      ? [["Time", timeOf(op)]]
      : [
          ["Kernel", op.kernel_ns == null ? "unknown" : duration(op.kernel_ns) + whose(op)],
          ["Gap before", op.gap_ns == null ? "unknown" : duration(op.gap_ns)],
          [
            "Floor",
            op.floor_ns == null
              ? prose(`unknown: ${op.floor_unknown}`)
              : op.beats_floor
                ? `${duration(op.floor_ns)}, which it beats, so that is wrong`
                : duration(op.floor_ns),
          ],
          ["Efficiency", op.floor_percent == null ? null : percent(op.floor_percent)],
          ["A tuned op", details?.tuned_ns ? `about ${duration(details.tuned_ns)}` : null],
          [
            "FLOP rate",
            op.flops_percent == null
              ? null
              : `${percent(op.flops_percent)} of the peak of the cores used`,
          ],
          ["DRAM rate", op.dram_percent == null ? null : `${percent(op.dram_percent)} of peak`],
          ["Bound", op.bound],
          ["Cores", cores],
          ["Fidelity", group?.fidelity],
          ["Calls like it", repeats],
        ];
  const within = spansAround(op).map((span, n) => [
    n ? " / " : "",
    make("a", { href: `#${span.key}` }, span.name),
  ]);
  const frames = place?.lines.map((name) => {
    const { label, function: inside, text } = sourceLines.get(name);
    return [
      lineLink(name, label),
      inside && ` in ${inside}`,
      text && make("code", {}, text.trim()),
    ];
  });
  const findings = Object.keys(data.findings)
    .filter((number) => data.findings[number].ids.includes(op.id))
    .map((number) => make("a", { href: `#finding-${number}` }, findingLabel(number)));
  const tensors = details?.tensors.map(([name, sizes, padded, ...rest]) => [
    name,
    sizes.join("x") || UNKNOWN,
    `${padded}` == `${sizes}` ? "" : padded.join("x"),
    ...rest,
  ]);
  const line = (tag) => (cells) =>
    make(
      "tr",
      {},
      cells.map((cell) => make(tag, {}, cell)),
    );
  dialog.replaceChildren(
    make(
      "div",
      {},
      make(
        "div",
        { class: "tools" },
        neighbour("← Previous", ops[op.index - 1], 0),
        neighbour("Next →", ops[op.index + 1], 1),
        show("Show on the timeline", "timeline", rows.length),
        show("Show its line", "sources", Boolean(place)),
        show("Show its memory", "memory", op.clock != null),
        fill(button("Close", closePanel, true), { autofocus: "" }, []),
      ),
      make("h2", { id: "op-title" }, dot(op), `ID ${op.id}: ${op.name} ${op.shape ?? ""}`),
      !data.measured && make("p", { class: "warning" }, "A plan: nothing here was measured."),
      askedId != op.id &&
        make("p", { class: "warning" }, `ID ${askedId} is this op's row on another chip.`),
      op.shapes_doubtful &&
        make(
          "p",
          { class: "warning" },
          "Its shapes may be an earlier call's: profile with --no-op-info-cache.",
        ),
      pairs([
        ...(data.measured ? figures : estimated),
        ["L1 in use", op.l1_bytes == null ? null : `${size(op.l1_bytes)} on the fullest core`],
        ["Within", within.length ? within : null],
        ["LOC", op.loc],
      ]),
      part(`Source: ${place?.call}, called from`, list(frames)),
      part("Reads the result of", list(makers)),
      part("Findings that it is part of", list(findings)),
      part(
        "Tensors",
        tensors?.length &&
          make(
            "div",
            { class: "scroll", tabindex: 0, role: "group", "aria-label": "Tensors" },
            make(
              "table",
              {},
              line("th")(["Tensor", "Shape", "Padded", "Type", "Layout", "Memory"]),
              tensors.map(line("td")),
            ),
          ),
      ),
      part("How the floor was reached", list(details?.steps.map(prose))),
      part(
        "On each chip",
        rows.length > 1 &&
          pairs(
            rows.map((row) => [
              `Chip ${rowChip[row]}`,
              [bar([[op.category, rowTime[row]]], rowTime[slowest]), duration(rowTime[row])],
            ]),
          ),
      ),
      part("Configuration", pairs(details?.config)),
      part("Attributes", pairs(details?.attributes)),
      make(
        "p",
        { class: "legend" },
        prose(`${details ? "Every column of its row" : "More"}: \`tenspeed op TRACE ${op.id}\``),
      ),
    ),
  );
  dialog.scrollTop = 0;
}
