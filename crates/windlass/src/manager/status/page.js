// Draws status.json. What comes from the operator is only ever added as a text node.
"use strict";

const REFRESH_MS = 1000;
const filter = document.getElementById("filter");
let status = null;

function element(tag, className, ...children) {
  const node = document.createElement(tag);
  node.className = className;
  node.append(...children.flat().filter((child) => child !== null));
  return node;
}

const badge = (tone, label) => element("span", `badge ${tone}`, label);
const faint = (text) => element("p", "faint", text);
const cell = (content, className = "") => element("td", className, content);
const count = (number) => number.toLocaleString("en");

function table(headings, rows) {
  const head = element("tr", "", headings.map((heading) => element("th", "", heading)));
  return element("table", "", head, rows.map((cells) => element("tr", "", cells)));
}

function duration(seconds) {
  if (seconds < 0.001) return `${Math.round(seconds * 1e6)} µs`;
  if (seconds < 1) return `${(seconds * 1000).toFixed(seconds < 0.01 ? 1 : 0)} ms`;
  if (seconds < 120) return `${seconds.toFixed(seconds < 10 ? 1 : 0)} s`;
  if (seconds < 7200) return `${Math.round(seconds / 60)} min`;
  return `${Math.round(seconds / 3600)} h`;
}

function size(bytes) {
  if (bytes < 1024) return `${bytes} B`;
  return bytes < 1024 ** 2 ? `${(bytes / 1024).toFixed(1)} KiB` : `${(bytes / 1024 ** 2).toFixed(1)} MiB`;
}

function summary({ name, ready, election, shard, uptime_seconds }) {
  const parts = [element("h1", "", name), ready ? badge("good", "ready") : badge("bad", "not ready")];
  if (election) parts.push(election.leading ? badge("good", "leader") : badge("busy", "standby"));
  if (shard) parts.push(badge("good", `${(100 * shard.share).toFixed(0)}% of the keys`));
  parts.push(faint(`up ${duration(Math.max(uptime_seconds, 1))}`));
  if (!election) return [...parts, faint("no leader election")];
  const holder = election.leading ? "this replica" : (election.holder ?? "nobody");
  return [...parts, faint(`Lease ${election.lease} is held by ${holder}`)];
}

function failingChecks(checks) {
  const failing = checks.filter((check) => check.problem !== null);
  if (failing.length === 0) return [];
  const rows = failing.map((check) => [cell(check.name), cell(check.problem, "prose bad")]);
  return [element("section", "", element("h2", "", "Failing checks"), table(["Check", "Problem"], rows))];
}

function plot(rates) {
  const shape = (tag, attributes) => {
    const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
    for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
    return node;
  };
  const width = status.samples_kept - 1;
  const peak = Math.max(0, ...rates.map((rate) => rate.reconciles));
  const line = (series, tone) => {
    const point = (rate, index) => `${width - rates.length + 1 + index},${1 - rate[series] / (peak || 1)}`;
    return shape("polyline", { class: tone, points: rates.map(point).join(" ") });
  };
  const svg = shape("svg", { viewBox: `0 0 ${width} 1`, preserveAspectRatio: "none", "aria-hidden": true });
  svg.append(line("reconciles", "busy"), line("errors", "bad"));

  const now = rates.at(-1) ?? { reconciles: 0, errors: 0 };
  const span = duration(status.samples_kept * status.sample_seconds);
  const caption = [
    element("span", "busy", `${now.reconciles.toFixed(1)} runs/s`),
    element("span", "bad", `${now.errors.toFixed(1)} errors/s`),
    element("span", "faint", `peak ${peak.toFixed(1)} in ${span}`),
  ];
  return element("figure", "", svg, element("figcaption", "", caption));
}

function nextAttempt({ next_attempt_seconds: seconds }, isRunning) {
  if (isRunning) return "running now";
  if (seconds === null) return "on the next change";
  return seconds === 0 ? "when a worker is free" : `in ${duration(seconds)}`;
}

function objects(queue) {
  const keysOf = (objects) => new Set(objects.map((object) => object.key));
  const [failing, running] = [keysOf(queue.failing_keys), keysOf(queue.running_keys)];
  const listed = [
    ...queue.failing_keys.map((object) => [object, badge("bad", `failing ×${object.failures}`)]),
    ...queue.running_keys.filter(({ key }) => !failing.has(key)).map((object) => [object, badge("busy", "running")]),
    ...queue.waiting_keys.map((object) => [object, badge("faint", "waiting")]),
  ];
  const rows = listed.map(([object, state]) => [
    cell(object.key, "prose"),
    cell(state),
    cell(object.trigger, "prose"),
    cell(object.error ?? "", "prose bad"),
    cell(duration(object.duration_seconds)),
    cell(nextAttempt(object, running.has(object.key))),
  ]);

  const headings = ["Object", "State", "Last trigger", "Error", "Duration", "Next attempt"];
  const unlisted = ["failing", "running", "waiting"]
    .map((state) => [queue[state] - queue[`${state}_keys`].length, state])
    .filter(([number]) => number > 0)
    .map(([number, state]) => `${count(number)} more ${state}`);
  const nothing = `No ${status.filter ? "matching " : ""}object is failing, running or waiting.`;
  return [
    rows.length > 0 ? table(headings, rows) : faint(nothing),
    unlisted.length > 0 ? faint(`Not listed: ${unlisted.join(", ")}.`) : null,
  ];
}

function controller({ name, watches, workers, started, reconciles, errors, queue, rates }) {
  const figure = (value, label, tone = "") => element("div", "faint", element("b", tone || "plain", value), label);
  const figures = [
    figure(count(queue.ready), "queued"),
    figure(`${queue.running}/${workers}`, "workers busy"),
    figure(count(queue.waiting), "waiting"),
    figure(count(queue.failing), "failing", queue.failing > 0 ? "bad" : ""),
    figure(count(reconciles), "reconciles"),
    figure(count(errors), "errors"),
  ];
  const idle = status.election?.leading === false ? "waits to lead" : "waits for its caches";
  const title = [element("h2", "", name), started ? null : badge("faint", idle), faint(`watches ${watches.join(", ")}`)];
  const about = element("div", "about", element("div", "heading", title), element("div", "figures", figures));
  return element("section", "", element("div", "heading", about, plot(rates)), objects(queue));
}

function watchState({ problem, absent, synced, watching }) {
  if (absent) return badge("faint", "not served");
  if (problem !== null) return badge("bad", "failing");
  if (!synced) return badge("busy", "syncing");
  return watching ? badge("good", "watching") : badge("busy", "reconnecting");
}

function caches(reports, title = "Caches", problem = null) {
  const rows = reports.map((cache) => [
    cell(cache.kind),
    cell(cache.namespaces.join(", ") || "all", "prose"),
    cell(count(cache.objects)),
    cell(size(cache.bytes)),
    cell(cache.form.toLowerCase()),
    cell(watchState(cache)),
    cell(cache.problem ?? "", "prose bad"),
  ]);
  const headings = ["Kind", "Namespaces", "Objects", "Size", "Stored as", "Watch", "Problem"];
  const outage = problem === null ? null : element("p", "prose bad", `Unreachable: ${problem}`);
  return element("section", "", element("h2", "", title), outage, rows.length > 0 ? table(headings, rows) : faint("None."));
}

function draw() {
  document.title = `${status.name} · Windlass`;
  document.getElementById("summary").replaceChildren(...summary(status));
  const sections = [...failingChecks(status.checks), ...status.controllers.map(controller), caches(status.caches)];
  sections.push(...status.clusters.map((cluster) => caches(cluster.caches, `Cluster ${cluster.name}`, cluster.problem)));
  document.getElementById("main").replaceChildren(...sections);
}

let timer = null;
let inFlight = null;

async function refresh() {
  clearTimeout(timer);
  inFlight?.abort();
  const request = (inFlight = new AbortController());
  const signal = AbortSignal.any([request.signal, AbortSignal.timeout(10_000)]);
  const query = new URLSearchParams({ filter: filter.value.trim() });
  const answer = await fetch(`status.json?${query}`, { signal })
    .then((reply) => reply.json())
    .catch(() => null);
  if (request.signal.aborted) return;

  timer = setTimeout(refresh, REFRESH_MS);
  document.getElementById("stale").hidden = answer !== null;
  // Redrawing would take away an error that someone is about to copy.
  if (answer === null || !getSelection().isCollapsed) return;
  status = answer;
  draw();
}

filter.value = new URLSearchParams(location.search).get("filter") ?? "";
filter.addEventListener("input", refresh);
refresh();
