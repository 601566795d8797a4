"use strict";
const byId = id => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);

// Strings among the children become text nodes, so nothing from the input is ever parsed as HTML.
function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  for (const child of children.flat()) if (child != null) element.append(child);
  return element;
}
const quiet = text => make("span", { className: "quiet" }, text);
const code = text => make("code", {}, text);
const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
const sum = (items, measure) => items.reduce((total, item) => total + measure(item), 0);

function table(titles, rows) {
  const row = (tag, cells) => make("tr", {}, cells.map(cell => make(tag, {}, cell)));
  return make("table", {}, row("th", titles), rows.map(cells => row("td", cells)));
}

const hasText = (...texts) => texts.some(text => text?.toLowerCase().includes(byId("search").value.toLowerCase()));
const isNamed = func => hasText(func.name) || func.before.loops.some(loop => hasText(loop.location));

function shownRemarks(func) {
  const pass = byId("pass").value, outcome = byId("outcome").value, named = isNamed(func);
  return func.remarks.filter(remark => (!pass || remark.pass === pass) && (!outcome || remark.outcome === outcome)
    && (named || hasText(remark.reason, remark.location)));
}

function isShown(func) {
  if (byId("loops").checked && !func.before.loops.length && !func.after?.loops.length) return false;
  return shownRemarks(func).length > 0 || (!byId("pass").value && !byId("outcome").value && isNamed(func));
}

function drawList() {
  const links = data.functions.flatMap((func, index) => {
    if (!isShown(func)) return [];
    const applied = sum(shownRemarks(func), remark => remark.outcome === "applied");
    return make("a", { href: `#${index}`, title: func.name }, make("span", {}, func.name),
      applied ? make("span", { className: "applied" }, `${applied} applied`) : null,
      quiet(counted(func.before.loops.length, "loop")));
  });
  byId("count").textContent = `${links.length.toLocaleString("en")} of ${counted(data.functions.length, "function")}`;
  byId("list").replaceChildren(make("div", {}, links));
}

function overview() {
  const total = side => {
    const versions = data.functions.map(func => func[side]).filter(Boolean);
    return [side, versions.length, sum(versions, v => v.loops.length), sum(versions, v => v.size)]
      .map(cell => cell.toLocaleString("en"));
  };
  const remarks = data.functions.filter(isShown).flatMap(shownRemarks);
  const passes = [...Map.groupBy(remarks, remark => remark.pass)].map(([pass, all]) => {
    const missed = all.filter(remark => remark.outcome === "missed");
    const reasons = [...Map.groupBy(missed, remark => remark.reason)].sort((a, b) => b[1].length - a[1].length);
    return [code(pass), make("span", { className: "applied" }, all.length - missed.length),
      make("span", { className: "missed" }, missed.length),
      reasons.slice(0, 3).map(([reason, same]) => make("div", {}, reason, quiet(` × ${same.length}`)))];
  });
  return [
    make("h1", {}, data.input),
    make("p", { className: "quiet" }, `Passes: ${data.passes.join(", ") || "none"}`),
    table(["", "functions", "loops", "instructions"], [total("before"), total("after")]),
    data.skipped.map(line => make("p", { className: "missed" }, line)),
    make("h2", {}, "What the passes did in the listed functions"),
    passes.length ? table(["pass", "applied", "missed", "commonest reasons for a miss"], passes) : quiet("No remarks."),
  ];
}

function loopTree(version) {
  const cards = version.loops.map(loop => make("div", { className: "loop", style: `margin-left: ${Math.min(loop.depth - 1, 10)}rem` },
    make("b", {}, code(loop.header)), quiet(` · ${counted(loop.blocks, "block")}${loop.location ? ` · ${loop.location}` : ""}`),
    make("dl", {}, loop.facts.flatMap(([title, lines]) => [make("dt", {}, title), make("dd", {}, lines.join("\n"))]))));
  if (version.irreducible) cards.push(make("p", { className: "missed" }, counted(version.irreducible, "irreducible cycle")));
  return cards.length ? cards : quiet("No loops.");
}

function functionView(func) {
  const sides = (title, draw) => make("div", { className: "sides" }, ["before", "after"].map(side =>
    make("section", {}, make("h2", {}, `${title} ${side}`),
      func[side] ? draw(func[side]) : quiet("The function is gone: inlined into its callers, or unused."))));
  const remarks = shownRemarks(func);
  const located = remarks.some(remark => remark.location);
  const rows = [...Map.groupBy(remarks, remark => remark.loop).values()].flatMap(group => group.map((remark, index) => [
    index ? "" : code(remark.loop), code(remark.pass), make("span", { className: remark.outcome }, remark.outcome),
    remark.reason, ...(located ? [quiet(remark.location)] : [])]));
  return [
    make("h1", {}, func.name),
    quiet(`${counted(func.before.size, "instruction")} before${func.after ? `, ${func.after.size.toLocaleString("en")} after` : ""}`),
    sides("Loops", loopTree),
    make("h2", {}, "What the passes did ", remarks.length < func.remarks.length ? quiet(`(${remarks.length} of ${func.remarks.length} match the filter)`) : null),
    rows.length ? table(["loop", "pass", "outcome", "reason", ...(located ? ["source"] : [])], rows) : quiet("No remarks."),
    sides("IR", version => make("pre", {}, version.ir)),
  ];
}

function drawView() {
  const index = location.hash.slice(1);
  const func = /^\d+$/.test(index) ? data.functions[index] : null;
  byId("view").replaceChildren(make("div", {}, ...(func ? functionView(func) : overview())));
  byId("view").scrollTop = 0;
  for (const link of byId("list").querySelectorAll("a")) link.classList.toggle("current", link.hash === location.hash);
}

function drawAll() {
  drawList();
  drawView();
}

document.title = `${data.input} · Loopwright report`;
for (const pass of new Set(data.passes)) byId("pass").append(make("option", {}, pass));
for (const id of ["search", "pass", "outcome", "loops"]) byId(id).addEventListener("input", drawAll);
addEventListener("hashchange", drawView);
drawAll();
