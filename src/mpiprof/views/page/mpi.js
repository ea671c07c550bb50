// MPI: functions, waits, call sites, message sizes and traffic.

const PATTERNS = {
  late_sender: "Late sender",
  late_receiver: "Late receiver",
  wait_at_collective: "Late for a collective",
  late_root: "Late root",
  early_root: "Late for the root",
};

function functionsTable() {
  const waits = new Map(data.function_waits.map((row) => [row.function, row.wait_ns]));
  const rows = data.functions.map((row) => ({ ...row, share: shareOfWall(row.mean_ns), wait_ns: waits.get(row.name) }));
  const columns = [
    { title: "Function", key: "name", isText: true },
    { title: "Share", key: "share", show: (value) => meter(value, "blue") },
    { title: "Calls", key: "count" },
    { title: "Sent", key: "bytes", show: size },
    ...spreadColumns,
    { title: "Mean wait", key: "wait_ns", show: duration },
  ];
  return table(columns, rows, { sortBy: "share" });
}

function waitsTable() {
  const allRanksNs = wallNs * data.run.ranks_expected;
  const rows = data.waits.map((row) => ({ ...row, pattern: PATTERNS[row.pattern], share: (100 * row.total_ns) / allRanksNs }));
  const columns = [
    { title: "Caused by", key: "caused_by", show: (rank) => `Rank ${rank}` },
    { title: "In", key: "function", isText: true },
    { title: "Pattern", key: "pattern", isText: true },
    { title: "Who waited", key: "ranks", show: (ranks, row) => `Rank ${row.longest}${ranks > 1 ? ` and ${count(ranks - 1)} more` : ""}` },
    { title: "Waited", key: "total_ns", show: duration },
    { title: "Share of the run", key: "share", show: (value) => meter(value, "orange") },
  ];
  return rows.length ? table(columns, rows, { sortBy: "share" }) : note("No rank was seen to wait for another.");
}

function sitesTable() {
  const columns = [
    { title: "Function", key: "function", isText: true },
    { title: "Called from", key: "symbol", isText: true },
    { title: "Line", key: "place", isText: true },
    { title: "Calls", key: "calls" },
    { title: "Time of all ranks", key: "total_ns", show: duration },
    { title: "Waiting", key: "wait_ns", show: duration },
  ];
  return table(columns, data.sites, { sortBy: "total_ns" });
}

function sizesChart() {
  const powers = Array.from({ length: data.sizes.at(-1).power - data.sizes[0].power + 1 }, (_, at) => data.sizes[0].power + at);
  const label = (power) => (power < 0 ? "0 B" : `${2 ** (power % 10)} ${["B", "KiB", "MiB", "GiB", "TiB"][Math.floor(power / 10)]}`);
  return chart(340, () => [
    [{
      type: "bar",
      x: powers.map(label),
      y: powers.map((power) => data.sizes.find((row) => row.power === power)?.messages ?? 0),
      marker: { color: colour("blue") },
    }],
    { xaxis: { type: "category", title: { text: "Size, up to twice this" } }, yaxis: { title: { text: "Messages in the trace" } } },
  ]);
}

function trafficChart() {
  const { ranks, group } = data.extent;
  const bands = Math.ceil(ranks / group);
  const z = Array.from({ length: bands }, () => Array(bands).fill(0));
  for (const row of data.traffic) if (row.destination < bands) z[row.source][row.destination] = row.bytes;
  const gap = bands <= 32 ? 1 : 0;
  return chart(340, () => [
    [{
      type: "heatmap", z, x0: 0, dx: group, y0: 0, dy: group, xgap: gap, ygap: gap,
      colorscale: shades("blue"),
      colorbar: { ticksuffix: "B", exponentformat: "SI", thickness: 10, outlinewidth: 0 },
      hovertemplate: "Rank %{y} to %{x}: %{z:.3s}B<extra></extra>",
    }],
    {
      xaxis: { ...rankAxis("To rank"), showgrid: false },
      yaxis: { ...rankAxis("From rank"), autorange: "reversed", showgrid: false },
    },
  ]);
}

function drawMpi() {
  if (!data.functions.length) return section("mpi").append(note("No MPI call was seen."));
  const covered = data.run.waits_coverage;
  section("mpi").append(
    box("",
      functionsTable(),
      heading("Who made whom wait", "waits"),
      note("Each wait is charged to the rank that started it.", covered !== null && covered < 0.99 && ` The analysis covers ${percent(100 * covered)} of the time in MPI.`),
      waitsTable(),
      firstRowsNote(data.waits, "causes"),
      heading("Call sites"),
      sitesTable(),
      firstRowsNote(data.sites, "sites"),
      box("pair",
        data.sizes.length > 0 && box("", heading("Message sizes"), sizesChart()),
        data.traffic.length > 0 && box("", heading("Point-to-point traffic"), trafficChart()))),
  );
}
