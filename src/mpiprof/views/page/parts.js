// What the sections are built from. Names only ever become text nodes, or pass through plain().

const data = JSON.parse(document.getElementById("data").textContent);

function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter((child) => child !== null && child !== false));
  return made;
}

const box = (className, ...children) => element("div", { className }, ...children);
const note = (...children) => element("p", { className: "note" }, ...children);
const heading = (text, id = "") => element("h3", id ? { id } : {}, text);
const section = (id) => document.getElementById(id);
const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);

// plotly reads tags and templates in its labels.
const plain = (text) => text.replace(/[&<>%]/g, (letter) => `&#${letter.charCodeAt(0)};`);
const shortened = (text, most) => (text.length > most ? `…${text.slice(1 - most)}` : text);

function scaled(value, units) {
  if (value === null || value === undefined) return "–";
  let power = 0;
  for (; Math.abs(value) >= 999.5 && power + 1 < units.length; power++) value /= 1000;
  return `${Number(value.toPrecision(3)).toLocaleString("en")} ${units[power]}`;
}

const duration = (ns) => scaled(ns, ["ns", "µs", "ms", "s"]);
const size = (bytes) => scaled(bytes, ["B", "kB", "MB", "GB", "TB", "PB"]);
const flops = (rate) => scaled(rate, ["", "k", "M", "G", "T", "P"].map((p) => `${p}FLOP/s`));
const count = (number) => (number === null ? "–" : number.toLocaleString("en"));
const counted = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
const percent = (value) => (value === null ? "–" : `${value.toFixed(1)}%`);
const wallNs = data.time.wall ? data.time.wall.mean_ns : 0;
const shareOfWall = (ns) => (wallNs ? (100 * ns) / wallNs : 0);

const isGrouped = data.extent.group > 1;
const rankAxis = (title = "Rank") => ({
  title: { text: isGrouped ? `${title} (groups of ${data.extent.group})` : title },
  tickformat: "d",
  dtick: data.extent.ranks <= 12 ? 1 : undefined,
});

function meter(value, name) {
  const bar = element("span");
  Object.assign(bar.style, { width: `${Math.min(value, 100)}%`, background: `var(--${name})` });
  return element("span", {}, percent(value), element("span", { className: "meter" }, bar));
}

function choice(label, options, onChange) {
  const entries = Object.entries(options).map(([value, text]) => element("option", { value }, text));
  const select = element("select", { onchange: () => onChange(select.value) }, ...entries);
  return element("label", {}, `${label} `, select);
}

// A column is {title, key, show, isText, span}. `details` makes a row open on a click.
function table(columns, rows, { sortBy, details } = {}) {
  const body = element("tbody");
  let order = { key: sortBy, sign: -1 };
  let keeps = () => true;
  const heads = columns.map((column) => {
    const onclick = () => {
      const first = column.isText ? 1 : -1;
      order = { key: column.key, sign: order.key === column.key ? -order.sign : first };
      fill();
    };
    const button = element("button", { type: "button", onclick }, column.title);
    return element("th", { className: column.isText ? "text" : "" }, button);
  });

  function compare(first, second) {
    const [a, b] = [first[order.key], second[order.key]];
    if (a === null || b === null) return (a === null) - (b === null);
    return order.sign * (typeof a === "string" ? a.localeCompare(b) : a - b);
  }

  function line(row) {
    const made = element("tr");
    for (let at = 0; at < columns.length; ) {
      const { key, show = count, isText, missing } = columns[at];
      const gap = missing && missing(row);
      const content = gap ? gap.text : isText ? (row[key] ?? "–") : show(row[key], row);
      const className = gap ? "missing" : isText ? "text" : "";
      made.append(element("td", { className, colSpan: gap ? gap.columns : 1, title: isText ? content : "" }, content));
      at += gap ? gap.columns : 1;
    }
    if (!details) return made;
    made.onclick = () => {
      const wasOpen = made.ariaExpanded === "true";
      made.ariaExpanded = !wasOpen;
      if (wasOpen) return made.nextSibling.remove();
      const cell = element("td", { className: "details", colSpan: columns.length }, ...details(row));
      made.after(element("tr", {}, cell));
    };
    made.onkeydown = (event) => event.key === "Enter" && made.click();
    return Object.assign(made, { className: "opens", tabIndex: 0, ariaExpanded: false });
  }

  function fill() {
    heads.forEach((head, at) => {
      head.ariaSort = columns[at].key !== order.key ? null : order.sign > 0 ? "ascending" : "descending";
    });
    const shown = rows.filter(keeps);
    body.replaceChildren(...(order.key ? shown.sort(compare) : shown).map(line));
  }

  fill();
  const made = box("scroll", element("table", {}, element("thead", {}, element("tr", {}, ...heads)), body));
  made.filter = (test) => ((keeps = test), fill());
  return made;
}

const firstRowsNote = (rows, what) =>
  rows.length >= data.extent.most_rows && note(`Only the first ${rows.length} ${what} are shown.`);

// Charts are drawn when they come near the screen, and again when the theme changes.
const redraws = new Set();
const plotlyLoaded = new Promise((resolve) => addEventListener("DOMContentLoaded", resolve));

function chart(height, describe) {
  const target = box("chart");
  target.style.height = `${height}px`;
  target.redraw = async () => {
    await plotlyLoaded;
    if (!target.isConnected) return redraws.delete(target.redraw);
    const [traces, layout] = describe();
    const axis = (own) => ({ gridcolor: colour("line"), zeroline: false, automargin: true, ...own });
    const common = {
      height,
      margin: { l: 50, r: 10, t: 8, b: 40 },
      paper_bgcolor: "rgba(0,0,0,0)",
      plot_bgcolor: "rgba(0,0,0,0)",
      font: { color: colour("faint"), family: "system-ui, sans-serif", size: 12 },
      showlegend: false,
    };
    const whole = { ...common, ...layout, xaxis: axis(layout.xaxis), yaxis: axis(layout.yaxis) };
    Plotly.react(target, traces, whole, { responsive: true, displayModeBar: false });
  };
  const observer = new IntersectionObserver(
    (entries) => {
      if (!entries.some((entry) => entry.isIntersecting)) return;
      observer.disconnect();
      redraws.add(target.redraw);
      target.redraw();
    },
    { rootMargin: "200px" },
  );
  observer.observe(target);
  return target;
}

const shades = (name) => [[0, colour("low")], [1, colour(name)]];
