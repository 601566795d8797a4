"use strict";
// All that is shown follows from the address. The entry of the history adds the place: how far the page is
// scrolled, and what is unfolded.
const STATUSES = ["blocked", "partly-improved", "improved", "tidied", "unchanged"];
const FILTERS = ["search", "status", "pass"];
// Functions are drawn this many at a time.
const BATCH = 25;
// Loops that start within this many lines of each other share a row.
const ROW_LINES = 14;

const byId = id => document.getElementById(id);
const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
const spoken = status => status.replace("-", " ");

// Strings among the children become text nodes, so nothing from the input is ever parsed as HTML.
function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  for (const child of children.flat(Infinity)) if (child) element.append(child);
  return element;
}
const quiet = text => make("span", { className: "quiet" }, text);
const toned = (tone, text) => make("span", { className: `${tone} toned` }, text);
const prose = text => text.split("`").map((part, at) => at % 2 ? make("code", {}, part) : part);
const table = rows => make("table", {}, rows.map(cells => make("tr", {}, cells.map(cell => make("td", {}, cell)))));

function grouped(items, keyOf) {
  const groups = new Map();
  for (const item of items) {
    const key = keyOf(item);
    if (!groups.has(key)) groups.set(key, []);
    groups.get(key).push(item);
  }
  return groups;
}

// The data.

let modules, loops;

const fileOf = item => item.location.file;
const lineIn = (module, file, number) => module.sources.get(file)?.[number];

function load() {
  const lines = [...document.querySelectorAll("script[type='application/json']")];
  modules = lines.map(line => JSON.parse(line.textContent)).sort(([a], [b]) => a < b ? -1 : 1).map(([, module]) => module);
  for (const module of modules) {
    module.sources = new Map(Object.entries(module.sources));
    module.listings = new Map(Object.entries(module.listings));
    for (const loop of module.loops) loop.module = module;
  }
  // A loop of a header is in every module that uses it.
  const alike = grouped(modules.flatMap(module => module.loops), loop => JSON.stringify([loop.location, loop.function, loop.verdict]));
  loops = [...alike.values()].map(([loop], id) => Object.assign(loop, { id, history: loop.history.map(at => loop.module.events[at]) }));
}

// The quoted lines of a file around `first..last`, up to the next gap or `margin` lines away.
function quotedAround(loop, [first, last], margin) {
  const has = number => lineIn(loop.module, fileOf(loop), number) !== undefined;
  let [from, to] = [loop.location.line, loop.location.line];
  while (from > first - margin && has(from - 1)) from--;
  while (to < last + margin && has(to + 1)) to++;
  return has(from) ? Array.from({ length: to - from + 1 }, (_, at) => from + at) : [];
}

function searchable(loop) {
  const body = quotedAround(loop, loop.lines, 0).map(number => lineIn(loop.module, fileOf(loop), number));
  const points = [...loop.changes, ...loop.obstacles].flatMap(point => [point.text, ...point.marks.map(mark => mark.label)]);
  return [`${fileOf(loop)}:${loop.location.line}`, loop.label, loop.verdict, ...points, ...body].join("\n").toLowerCase();
}

const passesOf = loop => loop.history.filter(event => event.outcome !== "inapplicable").map(event => event.pass);

// The state.

let wanted, place;

function readAddress() {
  const query = new URLSearchParams(location.hash.slice(1));
  wanted = Object.fromEntries(["function", ...FILTERS].map(key => [key, query.get(key) ?? ""]));
  place = { scroll: 0, listScroll: byId("list").scrollTop, drawn: BATCH, unfolded: [], ...history.state };
}

const addressOf = state => `#${new URLSearchParams(Object.entries(state).filter(([, value]) => value))}`;

function savePlace() {
  history.replaceState(Object.assign(place, { scroll: scrollY, listScroll: byId("list").scrollTop }), "");
}

// A search is one step of the history, however many keys it takes.
let isTyping = false;

function go(changes, byTyping = false) {
  const address = addressOf({ ...wanted, ...changes });
  if (byTyping && isTyping) {
    history.replaceState(null, "", address);
  } else {
    savePlace();
    if (address !== addressOf(wanted)) history.pushState(null, "", address);
  }
  isTyping = byTyping;
  draw();
}

function link(changes, properties, ...children) {
  const onclick = event => {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    go(changes);
    byId("view").focus({ preventScroll: true });
    // On a narrow screen the list stands above the view.
    if (byId("view").getBoundingClientRect().top > innerHeight / 2) byId("view").scrollIntoView();
  };
  return make("a", { href: addressOf({ ...wanted, ...changes }), onclick, ...properties }, children);
}

// Its content is built when it is first unfolded.
function folded(key, title, content) {
  const details = make("details", { open: place.unfolded.includes(key) }, make("summary", {}, title));
  const fill = () => details.open && details.childElementCount === 1 && details.append(make("div", {}, content()));
  details.ontoggle = () => {
    fill();
    place.unfolded = place.unfolded.filter(other => other !== key).concat(details.open ? [key] : []);
    savePlaceSoon();
  };
  fill();
  return details;
}

// Browsers limit how often the history may be written.
let saving;
function savePlaceSoon() {
  clearTimeout(saving);
  saving = setTimeout(savePlace, 200);
}

// The functions that have loops which pass the filters, with those loops. The best match of the search is first.
function matches() {
  const text = wanted.search.trim().toLowerCase();
  const passes = loop => (!wanted.status || loop.status === wanted.status)
    && (!wanted.pass || passesOf(loop).includes(wanted.pass))
    && (!text || (loop.searchable ??= searchable(loop)).includes(text));
  const rank = ([name]) => {
    const lower = name.toLowerCase();
    return [lower === text, lower.endsWith(`::${text}`), lower.includes(text), true].indexOf(true);
  };
  return [...grouped(loops.filter(passes), loop => loop.function)].sort((a, b) => rank(a) - rank(b));
}

// The parts of the page.

function statusCounts(some, label) {
  const groups = grouped(some, loop => loop.status);
  return STATUSES.filter(status => groups.has(status)).map(status => label(status, groups.get(status).length));
}

function overview() {
  const obstacles = grouped(loops.flatMap(loop => [...new Set(loop.obstacles.map(point => point.reason))]), text => text);
  const commonest = [...obstacles].sort(([, a], [, b]) => b.length - a.length).slice(0, 12);
  const search = text => link({ function: "", status: "", pass: "", search: text }, {}, prose(text));
  const notices = [...new Set(modules.flatMap(module => module.notices))];
  return [
    make("h1", {}, title()),
    make("p", { id: "totals" }, make("span", {}, counted(loops.length, "loop")),
      statusCounts(loops, (status, count) => toned(status, `${count} ${spoken(status)}`))),
    notices.slice(0, 3).map(notice => make("p", { className: "quiet" }, prose(notice))),
    notices.length > 3 && folded("notices", counted(notices.length - 3, "more note"), () => notices.slice(3).map(notice => make("p", {}, prose(notice)))),
    commonest.length > 1 && folded("obstacles", "The commonest obstacles",
      () => table(commonest.map(([text, all]) => [counted(all.length, "loop"), search(text)]))),
  ];
}

const title = () => modules.length === 1 ? modules[0].name : counted(modules.length, "module");

function drawList(functions) {
  const links = functions.map(([name, own]) => {
    const counts = statusCounts(own, (status, count) => Object.assign(toned(status, `${count}`), { title: spoken(status) }));
    const entry = link({ function: name }, { title: name, tabIndex: -1 }, make("span", {}, name), counts);
    if (name === wanted.function) entry.setAttribute("aria-current", "true");
    return entry;
  });
  byId("list").replaceChildren(make("div", {}, links));
  // The list is one stop of the tab key.
  const stop = links.find(entry => entry.hasAttribute("aria-current")) ?? links[0];
  if (stop) stop.tabIndex = 0;
  const count = functions.reduce((total, [, own]) => total + own.length, 0);
  byId("count").textContent = `${counted(count, "loop")} in ${counted(functions.length, "function")}`;
}

function markView(loop, mark) {
  const { file, line } = mark.location;
  const text = [...lineIn(loop.module, file, line) ?? ""].slice(mark.span.start, mark.span.end).join("");
  return make("li", {}, prose(mark.label), quiet(file === fileOf(loop) ? `, line ${line} ` : `, ${file}:${line} `),
    text && make("code", {}, make("mark", {}, text)));
}

function historyView(loop) {
  const events = loop.history.filter(event => !wanted.pass || event.pass === wanted.pass);
  const rows = some => table(some.map(event => [make("code", {}, event.pass), toned(event.outcome, event.outcome),
    [event.copy && quiet(`${event.copy}: `), prose(event.text)]]));
  const idle = events.filter(event => event.outcome === "inapplicable");
  return [rows(events.filter(event => !idle.includes(event))),
    idle.length > 0 && folded(`idle ${loop.id}`, "Passes with nothing to do", () => rows(idle))];
}

// The first obstacle and its remedy are in sight, and all else is folded.
function verdictView(loop) {
  const note = (name, text) => text && make("p", {}, quiet(`${name}: `), prose(text));
  const isOfPass = point => !wanted.pass || point.passes.includes(wanted.pass);
  const marks = point => point.marks.length > 0 && make("ul", {}, point.marks.map(mark => markView(loop, mark)));
  const obstacle = (point, isTold) => [!isTold && note("blocked", point.text), marks(point), note("help", point.advice)];
  const [first, ...others] = loop.obstacles.filter(point => !point.passes.length || isOfPass(point));
  const details = () => [others.map(point => obstacle(point, false)), loop.notes.map(text => note("note", text)), historyView(loop)];
  return make("article", { className: `loop ${loop.status}` },
    make("p", {}, quiet(`line ${loop.location.line} `), toned(loop.status, spoken(loop.status)), ": ", prose(loop.verdict)),
    first && obstacle(first, loop.verdict.includes(first.reason)),
    loop.changes.filter(isOfPass).map(point => [!loop.verdict.includes(point.text) && note("done", point.text), marks(point)]),
    loop.history.length + others.length + loop.notes.length > 0
      && folded(`loop ${loop.id}`, others.length ? `${counted(others.length, "more obstacle")}, and details` : "Details", details));
}

function lineView(number, text, indent, starting, marks) {
  const isMarked = at => marks.some(({ span }) => span.start <= at && at < span.end);
  const runs = [];
  [...text].forEach((character, at) => {
    if (at < indent) return;
    if (runs.at(-1)?.isMarked !== isMarked(at)) runs.push({ isMarked: isMarked(at), text: "" });
    runs.at(-1).text += character;
  });
  const tone = STATUSES.find(status => starting.some(loop => loop.status === status)) ?? "";
  return make("div", { className: `line ${tone}` }, make("span", {}, `${number}`),
    make("span", {}, runs.map(run => run.isMarked ? make("mark", {}, run.text) : run.text)));
}

// A long loop that is made by `goto` or tested at its bottom has its location far from its top.
const topOf = loop => loop.location.line - loop.lines[0] > ROW_LINES ? loop.lines[0] : loop.location.line;

// The loops of one function in one file: rows of source, each with the verdicts of the loops that start in it.
function sourceView(own) {
  const file = fileOf(own[0]);
  const starts = grouped(own, topOf);
  const allMarks = own.flatMap(loop => [...loop.obstacles, ...loop.changes].flatMap(point => point.marks)).filter(mark => fileOf(mark) === file);
  const marks = grouped(allMarks, mark => mark.location.line);
  const quoted = own.flatMap(loop => quotedAround(loop, [loop.lead, loop.lines[1] + 1], 0));
  const numbers = [...new Set([...quoted, ...starts.keys()])].sort((a, b) => a - b);
  const textOf = number => own.reduce((text, loop) => text ?? lineIn(loop.module, file, number), undefined);
  const indent = numbers.map(textOf).filter(Boolean).reduce((least, text) => Math.min(least, text.search(/[^ \t]|$/)), Infinity);
  const rows = [];
  for (const number of numbers) {
    const row = rows.at(-1), starting = starts.get(number) ?? [];
    const isApart = row?.last !== number - 1;
    const isFull = row && (row.loops.length ? number - topOf(row.loops.at(-1)) >= ROW_LINES : starting.length && row.lines.length > 3);
    if (isApart || isFull) rows.push({ isApart, lines: [], loops: [] });
    const text = textOf(number);
    rows.at(-1).lines.push(text === undefined ? lineView(number, "(the source cannot be read)", 0, starting, [])
      : lineView(number, text, indent, starting, marks.get(number) ?? []));
    rows.at(-1).loops.push(...starting);
    rows.at(-1).last = number;
  }
  return rows.map(row => make("div", { className: row.isApart ? "row apart" : "row" },
    make("div", { className: "code" }, row.lines), make("div", {}, row.loops.map(verdictView))));
}

function differences(text) {
  const tags = new Map([["+", "ins"], ["-", "del"]]);
  const lines = text.split("\n").filter(Boolean);
  return make("pre", { tabIndex: 0 }, lines.map(line => tags.has(line[0]) ? make(tags.get(line[0]), {}, line) : `${line}\n`));
}

function listingViews(name, own) {
  const { module } = own[0];
  const symbols = [...new Set(own.flatMap(loop => loop.symbols))].filter(symbol => module.listings.has(symbol));
  const content = () => symbols.map(symbol => {
    const listing = module.listings.get(symbol);
    return [make("p", {}, make("code", {}, listing.name)), differences(listing.differences),
      make("p", { className: "quiet" }, "Its loops before:"), make("pre", { tabIndex: 0 }, listing.analysis)];
  });
  const leftOut = () => make("p", {}, "It is left out of this large report. ", make("code", {}, "loopwright report --function"), " shows it.");
  if (!symbols.length && !module.lacks_listings) return null;
  return make("div", { className: "listing" }, folded(`listing ${name}`, "IR before and after", symbols.length ? content : leftOut));
}

function functionView([name, own]) {
  const files = [...grouped(own, fileOf)];
  const heading = file => make("h2", {}, wanted.function ? name : link({ function: name }, {}, name), " ", quiet(file));
  return make("section", {}, files.map(([file, here]) => [heading(file), sourceView(here)]), listingViews(name, own));
}

function drawView(functions) {
  const shown = wanted.function ? functions.filter(([name]) => name === wanted.function) : functions;
  const view = make("div", {}, shown.slice(0, place.drawn).map(functionView));
  const showMore = () => {
    const added = shown.slice(place.drawn, place.drawn += BATCH).map(functionView);
    more.before(...added);
    added[0].querySelector("a").focus({ preventScroll: true });
    more.hidden = shown.length <= place.drawn;
    savePlace();
  };
  const more = make("button", { id: "more", hidden: shown.length <= place.drawn, onclick: showMore }, "Show more functions");
  const isKnown = loops.some(loop => !wanted.function || loop.function === wanted.function);
  const nothing = isKnown ? "No loop passes the filters. " : wanted.function ? `There is no function ${wanted.function} with loops. ` : "There are no loops.";
  view.append(more);
  if (!shown.length) view.append(make("p", {}, nothing, isKnown && link({ search: "", status: "", pass: "" }, {}, "Clear them")));
  if (wanted.function) view.prepend(make("p", {}, link({ function: "" }, {}, "All functions")));
  byId("view").replaceChildren(view);
}

function draw() {
  clearTimeout(saving);
  readAddress();
  for (const id of FILTERS) {
    if (byId(id).value !== wanted[id]) byId(id).value = wanted[id];
    // An address from another report may name a pass that this one lacks.
    wanted[id] = byId(id).value;
    if (byId(id).selectedIndex === -1) byId(id).selectedIndex = 0;
  }
  byId("clear").disabled = !FILTERS.some(id => wanted[id]);
  document.title = [wanted.function, title(), "Loopwright report"].filter(Boolean).join(" · ");
  const functions = matches();
  byId("overview").replaceChildren(make("div", {}, overview()));
  drawList(functions);
  drawView(functions);
  byId("list").scrollTop = place.listScroll;
  scrollTo(0, place.scroll);
}

function moveInList(event) {
  const links = [...byId("list").querySelectorAll("a")], at = links.indexOf(event.target);
  const to = { ArrowDown: at + 1, ArrowUp: at - 1, PageDown: at + 20, PageUp: at - 20, Home: 0, End: links.length }[event.key];
  if (to === undefined || !links.length) return;
  event.preventDefault();
  if (at === 0 && event.key === "ArrowUp") return byId("search").focus();
  const target = links[Math.max(0, Math.min(to, links.length - 1))];
  for (const entry of links) entry.tabIndex = entry === target ? 0 : -1;
  target.focus();
}

function start() {
  load();
  history.scrollRestoration = "manual";
  byId("status").append(...statusCounts(loops, status => make("option", { value: status }, spoken(status))));
  byId("pass").append(...[...new Set(loops.flatMap(passesOf))].sort().map(pass => make("option", {}, pass)));
  const clear = () => go({ search: "", status: "", pass: "" });
  // A search is through all functions.
  byId("search").oninput = event => go({ search: event.target.value, function: "" }, true);
  for (const id of ["status", "pass"]) byId(id).onchange = event => go({ [id]: event.target.value });
  byId("clear").onclick = () => { clear(); byId("search").focus(); };
  byId("search").onkeydown = event => {
    if (event.key === "ArrowDown") moveInList(event);
    if (event.key === "Enter") byId("list").querySelector("a")?.click();
    if (event.key === "Escape") clear();
  };
  byId("list").onkeydown = moveInList;
  addEventListener("keydown", event => {
    if (event.key !== "/" || event.target === byId("search") || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    byId("search").focus();
    byId("search").select();
  });
  byId("home").onclick = event => { event.preventDefault(); go({ function: "", search: "", status: "", pass: "" }); };
  addEventListener("scroll", savePlaceSoon);
  addEventListener("popstate", () => { isTyping = false; draw(); });
  draw();
}

addEventListener("DOMContentLoaded", start);
