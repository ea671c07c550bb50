// The kernels, and their roofline.

const secondsAxis = { ticksuffix: "s", exponentformat: "SI", minexponent: 1 };

function kernelDetails(kernel) {
  const spread = data.kernel_ranks.find((row) => row.id === kernel.id);
  const durations = data.kernel_durations.find((row) => row.id === kernel.id);
  const facts = [
    kernel.grid && `Grid ${kernel.grid.join("×")}, block ${kernel.block.join("×")}`,
    kernel.registers && `${kernel.registers} registers`,
    kernel.dram_percent !== null && `DRAM ${percent(kernel.dram_percent)}`,
    kernel.occupancy_percent !== null && `occupancy ${percent(kernel.occupancy_percent)}`,
    kernel.bound && `measured on rank ${kernel.rank}`,
    kernel.counters_shared && "other ranks shared its L2 and DRAM",
    kernel.cut && "the name is cut here, and whole in the JSON",
  ];
  const byRank = chart(200, () => [
    [{
      type: "bar",
      x: spread.bands.map((band) => band * data.extent.group),
      y: spread.means_ns.map((ns) => ns / 1e9),
      marker: { color: colour("green") },
    }],
    { xaxis: rankAxis(), yaxis: secondsAxis },
  ]);
  const histogram = durations && chart(200, () => [
    [{
      type: "bar",
      x: durations.bins.map((bin) => (durations.least_ns + (bin + 0.5) * durations.step_ns) / 1e9),
      y: durations.launches,
      width: durations.step_ns / 1e9,
      marker: { color: colour("blue") },
    }],
    { xaxis: { title: { text: "Duration" }, ...secondsAxis }, yaxis: { title: { text: "Launches" } } },
  ]);
  return [
    element("pre", {}, kernel.demangled),
    kernel.advice && element("p", {}, kernel.advice),
    note(facts.filter(Boolean).join(" · ")),
    box("pair", box("", heading("Time on each rank"), byRank), box("", heading("Durations"), histogram ?? note("No launch was traced."))),
  ];
}

function drawKernels() {
  if (!data.kernels.length) return section("kernels").append(note("No kernel was seen."));
  const rows = data.kernels.map((kernel) => {
    const mean_ns = kernel.job_ns / kernel.ranks;
    return { ...kernel, mean_ns, share: shareOfWall(kernel.job_ns / data.run.ranks_expected) };
  });
  const columns = [
    { title: "Kernel", key: "label", isText: true },
    { title: "Share", key: "share", show: percent },
    { title: "Launches", key: "launches" },
    ...spreadColumns.slice(0, 3),
    {
      title: "SM %",
      key: "sm_percent",
      show: (value) => meter(value, "orange"),
      missing: (row) => !row.bound && { text: `Not measured: ${row.counters_note}`, columns: 3 },
    },
    { title: "Memory %", key: "memory_percent", show: (value) => meter(value, "blue") },
    { title: "Bound", key: "bound", isText: true },
  ];
  const list = table(columns, rows, { sortBy: "share", details: kernelDetails });
  const search = element("input", { type: "search", placeholder: "Search kernels", ariaLabel: "Search kernels" });
  search.oninput = () => list.filter((row) => `${row.label} ${row.demangled}`.toLowerCase().includes(search.value.toLowerCase()));
  const which = data.facts.kernels > rows.length ? `The hottest ${rows.length} of ${count(data.facts.kernels)} kernels. ` : "";
  section("kernels").append(
    box("controls", search),
    list,
    note(`${which}Min, mean and max are of the ranks that ran it. Click a row for its whole name, its ranks and its durations.`),
  );
}

const LEVELS = { dram: ["DRAM", "circle", "solid"], l2: ["L2", "square", "dash"], l1: ["L1", "diamond", "dot"] };
const PRECISIONS = { fp64: "blue", fp32: "orange", fp16: "green", tensor: "pink" };

function rooflineFigure(points) {
  const most = (rows, key) => Math.max(...rows.map((row) => row[key]));
  const present = (key, kinds) => Object.keys(kinds).filter((kind) => points.some((point) => point[key] === kind));
  const ridges = points.map((point) => point.peak_flops_per_s / point.peak_bytes_per_s);
  const intensities = [...points.map((point) => point.intensity), ...ridges];
  const [left, right] = [Math.min(...intensities) / 4, Math.max(...intensities) * 4];
  const [top, widest] = [most(points, "peak_flops_per_s"), most(points, "peak_bytes_per_s")];
  const line = (name, x, y, style) => ({ name, x, y, mode: "lines", line: { width: 1.5, ...style }, hoverinfo: "name" });

  const traces = present("level", LEVELS).map((level) => {
    const rate = most(points.filter((point) => point.level === level), "peak_bytes_per_s");
    const style = { color: colour("faint"), dash: LEVELS[level][2] };
    return line(`${LEVELS[level][0]}: ${size(rate)}/s`, [left, top / rate], [left * rate, top], style);
  });
  for (const precision of present("precision", PRECISIONS)) {
    const own = points.filter((point) => point.precision === precision);
    const [peak, color] = [most(own, "peak_flops_per_s"), colour(PRECISIONS[precision])];
    const names = own.map((point) => plain(shortened(data.kernels[point.id].label, 28)));
    traces.push(line(`${precision}: ${flops(peak)}`, [peak / widest, right], [peak, peak], { color }), {
      x: own.map((point) => point.intensity),
      y: own.map((point) => point.flops_per_s),
      mode: "markers+text",
      showlegend: false,
      text: own.map((point, at) => (point.id < 6 && point.level === points[0].level ? names[at] : "")),
      textposition: "bottom center",
      marker: { color, size: 11, symbol: own.map((point) => LEVELS[point.level][1]) },
      hoverinfo: "text",
      hovertext: own.map((point, at) =>
        `${names[at]}<br>${precision} at ${LEVELS[point.level][0]}${point.shared ? " (shared)" : ""}: ` +
        `${point.intensity.toPrecision(3)} FLOP/byte<br>${flops(point.flops_per_s)}, ${percent(point.roof_percent)} of its roof`),
    });
  }
  const xaxis = { type: "log", dtick: 1, title: { text: "Arithmetic intensity (FLOP/byte)" } };
  return [traces, { xaxis, yaxis: { type: "log", dtick: 1, exponentformat: "SI", ticksuffix: "FLOP/s" }, showlegend: true }];
}

function drawRoofline() {
  if (!data.roofline.length) {
    return section("roofline").append(note("No kernel has FLOP counts. ", element("code", {}, "mpiprof run --set roofline"), " measures them."));
  }
  const offered = (key, name) => ({ ...Object.fromEntries(data.roofline.map((point) => [point[key], name(point[key])])), all: "All" });
  const levels = offered("level", (level) => LEVELS[level][0]);
  const wanted = { level: Object.keys(levels)[0], precision: "all" };
  const shown = () => data.roofline.filter((point) => Object.entries(wanted).every(([key, value]) => value === "all" || point[key] === value));
  const figure = chart(420, () => rooflineFigure(shown()));
  const choose = (key) => (value) => ((wanted[key] = value), figure.redraw());
  section("roofline").append(
    box("controls",
      choice("Memory level", levels, choose("level")),
      choice("Precision", { all: "All", ...offered("precision", String) }, choose("precision"))),
    figure,
    note("Ceilings are at the measured clocks. Circles are at DRAM, squares at L2 and diamonds at L1."),
  );
}
