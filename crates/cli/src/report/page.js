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

const row = (tag, cells) => make("tr", {}, cells.map(cell => make(tag, {}, cell)));
const table = (titles, rows) => make("table", {}, row("th", titles), rows.map(cells => row("td", cells)));

// The controls are read once for each change, since a large module has many thousands of remarks.
let filter;
function readFilter() {
  const text = byId("search").value.trim().toLowerCase();
  filter = { text, pass: byId("pass").value, outcome: byId("outcome").value, loops: byId("loops").checked };
}

const placeOf = item => data.places[item.place];
const loopsOf = version => version?.loops ?? [];
const hasText = text => text?.toLowerCase().includes(filter.text);
const isAtText = item => hasText(placeOf(item)?.at) || hasText(placeOf(item)?.text);

function shownRemarks(func) {
  const { pass, outcome } = filter, named = hasText(func.name);
  return func.remarks.filter(remark => (!pass || remark.pass === pass) && (!outcome || remark.outcome === outcome)
    && (named || hasText(remark.reason) || isAtText(remark)));
}

function isShown(func) {
  if (filter.loops && !loopsOf(func.before).length && !loopsOf(func.after).length) return false;
  if (shownRemarks(func).length) return true;
  return !filter.pass && !filter.outcome && (hasText(func.name) || loopsOf(func.before).some(isAtText));
}

function loopCounts(func) {
  const before = loopsOf(func.before).length, after = func.after?.loops.length ?? before;
  return (after === before ? "" : `${before}→`) + counted(after, "loop");
}

function drawList() {
  const links = data.functions.flatMap((func, index) => {
    if (!isShown(func)) return [];
    const applied = sum(shownRemarks(func), remark => remark.outcome === "applied");
    return make("a", { href: `#${index}`, title: func.name }, make("span", {}, func.name),
      applied ? make("span", { className: "applied" }, `${applied} applied`) : null,
      quiet(loopCounts(func)));
  });
  byId("count").textContent = `${links.length.toLocaleString("en")} of ${counted(data.functions.length, "function")}`;
  byId("list").replaceChildren(make("div", {}, links));
}

function overview() {
  const total = (side, sized) => [side, sum(data.functions, func => func[sized] != null),
    sum(data.functions, func => loopsOf(func[side]).length), sum(data.functions, func => func[sized]?.size ?? 0),
  ].map(cell => cell.toLocaleString("en"));
  const remarks = data.functions.filter(isShown).flatMap(shownRemarks);
  const passes = [...Map.groupBy(remarks, remark => remark.pass)].map(([pass, all]) => {
    const missed = all.filter(remark => remark.outcome === "missed");
    const reasons = [...Map.groupBy(missed, remark => remark.reason)].sort((a, b) => b[1].length - a[1].length);
    return [code(pass), make("span", { className: "applied" }, (all.length - missed.length).toLocaleString("en")),
      make("span", { className: "missed" }, missed.length.toLocaleString("en")),
      reasons.slice(0, 3).map(([reason, same]) => make("div", {}, reason, quiet(` × ${same.length}`)))];
  });
  return [
    make("h1", {}, data.input),
    make("p", { className: "quiet" }, `Passes: ${data.passes.join(", ") || "none"}`),
    table(["", "functions", "loops", "instructions"], [total("before", "input"), total("after", "after")]),
    data.skipped.map(line => make("p", { className: "missed" }, line)),
    make("h2", {}, "What the passes did in the listed functions"),
    passes.length ? table(["pass", "applied", "missed", "commonest reasons for a miss"], passes) : quiet("No remarks."),
  ];
}

const sourceLine = place => place?.text ? make("code", { className: "source" }, place.text) : null;

function loopTree(version) {
  const cards = version.loops.map(loop => make("div", { className: "loop", style: `margin-left: ${Math.min(loop.depth - 1, 10)}rem` },
    sourceLine(placeOf(loop)),
    quiet([placeOf(loop)?.at, `header ${loop.header}`, counted(loop.blocks, "block")].filter(Boolean).join(" · ")),
    make("dl", {}, loop.facts.flatMap(([title, lines]) => [make("dt", {}, title), make("dd", {}, lines.join("\n"))]))));
  if (version.irreducible) cards.push(make("p", { className: "missed" }, counted(version.irreducible, "irreducible cycle")));
  return cards.length ? cards : quiet("No loops.");
}

// A loop changes its header as passes run, and is copied; its source line stays. So the line groups remarks
// where there is one.
function remarkTable(remarks) {
  const lineOf = remark => placeOf(remark)?.at.replace(/:\d+$/, "");
  const groups = [...Map.groupBy(remarks, remark => lineOf(remark) ?? `block ${remark.loop}`)].map(([title, group]) => {
    const alike = Map.groupBy(group, remark => JSON.stringify([remark.pass, remark.outcome, remark.reason]));
    const rows = [...alike.values()].map(same => {
      const { pass, outcome, reason } = same[0];
      const blocks = lineOf(same[0]) ? [...new Set(same.map(remark => remark.loop))].join(", ") : "";
      return row("td", [code(pass), make("span", { className: outcome }, outcome),
        [reason, same.length > 1 ? quiet(` × ${same.length}`) : null], quiet(blocks && `block ${blocks}`)]);
    });
    const heading = make("th", { colSpan: 4 }, sourceLine(placeOf(group[0])), title);
    return make("tbody", {}, make("tr", {}, heading), rows);
  });
  return make("table", { className: "remarks" }, groups);
}

function listingBefore({ input, before }) {
  const listing = make("pre", {}, input.ir);
  const oninput = event => listing.textContent = event.target.checked ? before.ir : input.ir;
  const choice = make("label", { className: "quiet" }, make("input", { type: "checkbox", oninput }), " as its loops are described");
  return [make("h2", {}, "IR before ", before?.ir ? choice : null), listing];
}

function functionView(func) {
  const sides = (...both) => make("div", { className: "sides" }, both.map(side => make("section", {}, ...side)));
  const draw = (version, how) => version ? how(version) : quiet("The function is gone: inlined into its callers, or unused.");
  const remarks = shownRemarks(func);
  return [
    make("h1", {}, func.name),
    quiet(`${counted(func.input.size, "instruction")} before${func.after ? `, ${func.after.size.toLocaleString("en")} after` : ""}`),
    sides([make("h2", {}, "Loops before ", quiet(`(seen through ${data.preparation})`)), draw(func.before, loopTree)],
      [make("h2", {}, "Loops after"), draw(func.after, loopTree)]),
    make("h2", {}, "What the passes did ", remarks.length < func.remarks.length ? quiet(`(${remarks.length} of ${func.remarks.length} match the filter)`) : null),
    remarks.length ? remarkTable(remarks) : quiet("No remarks."),
    sides(listingBefore(func), [make("h2", {}, "IR after"), draw(func.after, version => make("pre", {}, version.ir))]),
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
  readFilter();
  drawList();
  drawView();
}

document.title = `${data.input} · Loopwright report`;
for (const pass of new Set(data.passes)) byId("pass").append(make("option", {}, pass));
for (const id of ["search", "pass", "outcome", "loops"]) byId(id).addEventListener("input", drawAll);
addEventListener("hashchange", drawView);
drawAll();
