// The roofline: ceilings and kernels, by precision and memory level.

const LEVELS = {
  dram: { name: "DRAM", marker: "circle", dash: "solid" },
  l2: { name: "L2", marker: "square", dash: "dashed" },
  l1: { name: "L1", marker: "diamond", dash: "dotted" },
};
const PRECISIONS = { fp64: "blue", fp32: "orange", fp16: "green", tensor: "pink" };
const MOST_NAMED_KERNELS = 6;

const greatest = (points, key) => Math.max(...points.map((point) => point[key]));

function addCeilings(plot, points, [left, right]) {
  const [top, widest] = [greatest(points, "peak_flops_per_s"), greatest(points, "peak_bytes_per_s")];
  const items = [];
  const ceiling = (label, line) =>
    items.push(new Bokeh.LegendItem({ label: { value: label }, renderers: [plot.line({ line_width: 1.5, ...line })] }));
  for (const [level, { name, dash }] of Object.entries(LEVELS)) {
    const rate = greatest(points.filter((point) => point.level === level), "peak_bytes_per_s");
    const style = { line_color: colour("faint"), line_dash: dash };
    if (rate > 0) ceiling(`${name}: ${size(rate)}/s`, { x: [left, top / rate], y: [left * rate, top], ...style });
  }
  for (const [precision, shade] of Object.entries(PRECISIONS)) {
    const peak = greatest(points.filter((point) => point.precision === precision), "peak_flops_per_s");
    if (peak > 0) ceiling(`${precision}: ${flops(peak)}`, { x: [peak / widest, right], y: [peak, peak], line_color: colour(shade) });
  }
  const style = { background_fill_color: colour("card"), border_line_color: colour("line"), ...lettering("label_") };
  plot.add_layout(new Bokeh.Legend({ items, location: "top_left", ...style }));
}

function addKernels(plot, points) {
  const nameOf = (point) => shortened(data.kernels[point.id].label, 28);
  const places = (some) => ({ x: some.map((point) => point.intensity), y: some.map((point) => point.flops_per_s) });
  const marks = plot.scatter({
    ...places(points),
    size: 11,
    marker: points.map((point) => LEVELS[point.level].marker),
    color: points.map((point) => colour(PRECISIONS[point.precision])),
    name: "kernels",
  });
  const named = points.filter((point) => point.id < MOST_NAMED_KERNELS && point.level === points[0].level);
  plot.text({ ...places(named), text: named.map(nameOf), text_align: "center", text_baseline: "top", y_offset: 9, ...lettering("") });
  addTooltips(plot, marks, ({ index }) => {
    const point = points[index];
    return [
      nameOf(point),
      `${point.precision} at ${LEVELS[point.level].name}${point.shared ? " (shared)" : ""}: ${rounded(point.intensity)} FLOP/byte`,
      `${flops(point.flops_per_s)}, ${percent(point.roof_percent)} of its roof`,
    ];
  });
}

function rooflinePlot(points) {
  const framed = points.length ? points : data.roofline; // A choice that nothing matches keeps its axes.
  const intensities = framed.flatMap((point) => [point.intensity, point.peak_flops_per_s / point.peak_bytes_per_s]);
  const across = [Math.min(...intensities) / 4, Math.max(...intensities) * 4];
  const rates = framed.flatMap((point) => [point.flops_per_s, point.peak_flops_per_s]);
  const plot = emptyPlot(
    { title: "Arithmetic intensity (FLOP/byte)", range: across, show: rounded, isLog: true, hasGrid: true },
    { range: [Math.min(...rates) / 4, Math.max(...rates) * 2], show: flops, isLog: true, hasGrid: true },
  );
  if (points.length) {
    addCeilings(plot, points, across);
    addKernels(plot, points);
  }
  return plot;
}

function drawRoofline() {
  if (!data.roofline.length) {
    return section("roofline").append(note("No kernel has FLOP counts. ", element("code", {}, "mpiprof run --set roofline"), " measures them."));
  }
  const offered = (key, name) => ({ ...Object.fromEntries(data.roofline.map((point) => [point[key], name(point[key])])), all: "All" });
  const levels = offered("level", (level) => LEVELS[level].name);
  const wanted = { level: Object.keys(levels)[0], precision: "all" };
  const shown = () => data.roofline.filter((point) => Object.entries(wanted).every(([key, value]) => value === "all" || point[key] === value));
  const figure = chart("Roofline", 420, () => rooflinePlot(shown()));
  const choose = (key) => (value) => ((wanted[key] = value), figure.redraw());
  section("roofline").append(
    box("controls",
      choice("Memory level", levels, choose("level")),
      choice("Precision", { all: "All", ...offered("precision", String) }, choose("precision"))),
    figure,
    note("Ceilings are at the measured clocks. Circles are at DRAM, squares at L2 and diamonds at L1."),
  );
}
