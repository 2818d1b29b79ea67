// Stops a Node process before it runs a real tool, by the rules of barring.py.
// A breakpoint goes at the start of each of the project's functions that is named for a tool.
"use strict";
const fs = require("fs");
const net = require("net");
const { basename } = require("path");
const processes = require("child_process");
const { Duplex, Readable } = require("stream");

const { WHATIFD_BARRED_TOOLS: rulesFile, WHATIFD_STOP_FILE: stopFile, WHATIFD_RELAY: relay } = process.env;
const { readFileSync, renameSync, statSync, writeFileSync, writeSync } = fs;
const relayPort = relay && Number(new URL(JSON.parse(relay)[0]).port);

const NOT_AN_ARGUMENT = ["ctx", "context", "args", ""];
const MISS = '"hit": false, "live": false}\n';
const OFFER = /"(?:tools|functions)"\s*:\s*\[\s*\{/;
const FORCED = /"tool_?choice"\s*:\s*\{(?![^}]*"(?:auto|any)")/i;
const HEADERS = /^[A-Z]+ \S+ HTTP\/.*?\r\n\r\n/s;
const MOST_CHECKS = 100;
const MOST_FIELDS = 40;
const NOT_THE_TOOL = /marks\.cjs|node_modules[\\/](pino|sonic-boom|winston|tsx|esbuild)\b/;
const FILE_ACTIONS = "write appendFile writeFile copyFile cp mkdir rename rm rmdir truncate unlink symlink".split(" ");
// What may stand between a function's name and its body: `(a) {`, `= async (a) =>`, `: function (a) {`,
// `= traced(a =>`, `: tool({ description, execute: (a) =>` and the like, with TypeScript's types.
const LIST = String.raw`\((?:[^()]|\([^()]*\))*\)`;
const block = (depth) => String.raw`\{(?:[^{}]${depth ? `|${block(depth - 1)}` : ""})*\}`;
const OBJECT = String.raw`\s*[:=]\s*(?:[\w$]+\(\s*)?\{(?:[^{}]|${block(5)})*?\bexecute`;
const TEXTS = /"[^"]*"|'[^']*'|`[^`]*`/g;
const HEAD = new RegExp(
  String.raw`["']?(?:${OBJECT})??\s*(?:[:=]\s*(?:[\w$]+\(\s*)?(?:async\b\s*)?(?:function\b[\s*]*[\w$]*)?\s*)?` +
    String.raw`(${LIST}|[\w$]+(?=\s*=>))\s*(?::[^{};=]*)?(?:=>\s*\{?|\{)`,
  "y",
);

let rules = { tools: {} };
let version, session, seesFrames, hasMissed;
let awaited = [];
const scripts = [];
const offeredElsewhere = new Map();
const breakpoints = new Map();

const bare = (name) => name.replace(/[^\p{L}\p{N}]/gu, "").toLowerCase();

function stop(reason) {
  awaited = []; // Stopping writes a file too.
  try {
    writeFileSync(`${stopFile}.${process.pid}`, JSON.stringify(reason));
    renameSync(`${stopFile}.${process.pid}`, stopFile);
    writeSync(2, `${reason.slice(1).join(" ")}\n`);
  } finally {
    process.kill(process.pid, "SIGKILL");
  }
}

/** A session in the same thread answers at once. */
function ask(method, parameters) {
  let answer;
  session.post(method, parameters, (error, result) => (answer = result));
  return answer;
}

function refresh() {
  const status = statSync(rulesFile, { throwIfNoEntry: false });
  const current = status && `${status.ino} ${status.mtimeMs} ${status.size}`;
  if (!status || current === version) return;
  version = current;
  rules = JSON.parse(readFileSync(rulesFile, "utf8"));
  watchTools();
}

const isKnown = (name) => Object.hasOwn(rules.tools, name);
const isFree = (name) => rules.free.includes(name) || (rules.rest_are_free && !isKnown(name));
const barredNames = () => [...Object.keys(rules.tools), ...offeredElsewhere.keys()];

function watchTools() {
  if (session) scripts.forEach(setBreakpoints);
  else if (barredNames().length && process.features.inspector) startDebugger();
}

function startDebugger() {
  session = new (require("inspector").Session)();
  session.connect();
  let isEnabled = false;
  session.on("Debugger.scriptParsed", ({ params: { url, scriptId } }) => {
    if (!/^(file:|\/)/.test(url) || /\/node_modules\/|\/startup\/(barring|marks)\.cjs$/.test(url)) return;
    scripts.push({ scriptId, url, searched: new Set() });
    if (isEnabled) setBreakpoints(scripts.at(-1));
  });
  session.on("Debugger.paused", ({ params: { hitBreakpoints, callFrames } }) => {
    for (const id of hitBreakpoints ?? []) if (breakpoints.has(id)) enter(id, callFrames[0]);
    session.post("Debugger.resume");
  });
  ask("Debugger.enable");
  isEnabled = true;
  scripts.forEach(setBreakpoints);
}

function setBreakpoints({ scriptId, url, searched }) {
  const wanted = new Set(barredNames().filter((name) => !searched.has(name) && searched.add(name)));
  const source = (wanted.size && ask("Debugger.getScriptSource", { scriptId })?.scriptSource) || "";
  const place = (offset) => {
    const lines = source.slice(0, offset).split(/\r\n|[\n\r\u2028\u2029]/);
    return { scriptId, lineNumber: lines.length - 1, columnNumber: lines.at(-1).length };
  };
  for (const { 0: word, index } of source.matchAll(/[\w$]+/g)) {
    HEAD.lastIndex = index + word.length;
    const head = wanted.has(bare(word)) && HEAD.exec(source);
    if (!head) continue;
    const [start, end] = [place(index), place(HEAD.lastIndex)];
    const location = ask("Debugger.getPossibleBreakpoints", { start: end, restrictToFunction: true })?.locations[0];
    const id = location && ask("Debugger.setBreakpoint", { location })?.breakpointId;
    const [label, words] = [`${word} in ${basename(url)}`, head[1].replace(TEXTS, "").match(/[\w$]+/g) ?? []];
    if (id) breakpoints.set(id, { name: bare(word), label, start, end, words, checks: 0 });
  }
}

function enter(id, { functionLocation, callFrameId }) {
  const breakpoint = breakpoints.get(id);
  const { name, label, start, end, words } = breakpoint;
  const isBefore = (one, other) => (one.lineNumber - other.lineNumber || one.columnNumber - other.columnNumber) < 0;
  // The name may have stood in a comment or a string, and then the breakpoint is another function's.
  if (isBefore(functionLocation, start) || isBefore(end, functionLocation)) return forget(id);
  const tool = isKnown(name) ? rules.tools[name] : offeredElsewhere.get(name);
  const keysOf = (word) => {
    const expression = `typeof ${word} === "object" ? Object.keys(${word}).slice(0, ${MOST_FIELDS + 1}) : []`;
    const asked = { callFrameId, expression, returnByValue: true, silent: true };
    const keys = ask("Debugger.evaluateOnCallFrame", asked)?.result.value ?? [];
    return keys.length > Math.max(MOST_FIELDS, tool.parameters.length) ? [] : keys;
  };
  if (!tool || isFree(name) || !isTool(tool.parameters, words, keysOf)) {
    if (++breakpoint.checks >= MOST_CHECKS) forget(id);
    return;
  }
  const reason = rules.stop.map((text) => text.replaceAll("<tool>", tool.name).replaceAll("<function>", label));
  if (!rules.may_look_up) stop(reason);
  // It may be the function that looks its tool up, so it can go on until it acts.
  if (seesFrames) awaited.push({ id, tool: name, reason });
}

function isTool(parameters, words, keysOf) {
  if (!parameters) return true;
  if (!parameters.length) return words.every((word) => NOT_AN_ARGUMENT.includes(bare(word)));
  return [...words, ...words.flatMap(keysOf)].some((name) => parameters.includes(bare(name)));
}

function forget(breakpointId) {
  if (breakpoints.delete(breakpointId)) ask("Debugger.removeBreakpoint", { breakpointId });
}

function beforeActing() {
  if (!(awaited.length || hasMissed) || NOT_THE_TOOL.test(new Error().stack)) return;
  // After a miss it may be falling back on the real tool, and the replay is unscored already.
  if (hasMissed) process.kill(process.pid, "SIGKILL");
  stop(awaited.at(-1).reason);
}

/** The rules change before the agent gets a request or a model's reply. */
function afterReading(data) {
  refresh();
  hasMissed ||= seesFrames && Buffer.isBuffer(data) && data.includes(MISS);
}

function beforePrinting(data) {
  seesFrames ||= String(data).includes("whatifd-exec/");
  const [, kind] = /"(tool_lookup|replay_response|replay_error)"/.exec(data) ?? [];
  if (kind === "tool_lookup") beforeLookup(bare(/"tool_name"\s*:\s*"([^"]*)"/.exec(data)?.[1] ?? ""));
  else if (kind) [awaited, hasMissed] = [[], false];
}

/** A function may look its tool up under another name, but not under that of another tool. */
function beforeLookup(name) {
  if (!awaited.length) return;
  const { tool: last } = awaited.at(-1);
  const areRecorded = [name, last].every((each) => rules.recorded.includes(each));
  const isAnothers = offeredElsewhere.has(name) || rules.offered.includes(name) || areRecorded;
  const own = isAnothers || awaited.some(({ tool }) => tool === name) ? name : last;
  forget(awaited.filter(({ tool }) => tool === own).at(-1)?.id);
  awaited = awaited.filter(({ tool }) => tool !== own);
}

function beforeWriting(file, data) {
  if (file === 1) beforePrinting(data);
  else if (file !== 2) beforeActing();
}

function beforeOpening(file, flags) {
  if (typeof flags === "string" && /[wa+]/.test(flags)) beforeActing();
}

function beforeSending(data) {
  beforeActing();
  const offer = offerIn(typeof data === "string" ? data : ArrayBuffer.isView(data) ? Buffer.from(data).toString() : "");
  if (offer) refresh();
  if (!offer || !rules.stop) return;
  const output = new RegExp(`^(?:${rules.output_tools})$`);
  const tools = offer.tools.filter(({ name }) => !isFree(bare(name)) && !output.test(name));
  if (offer.isWhole) for (const tool of tools) offeredElsewhere.set(bare(tool.name), tool);
  watchTools();
  // A piece that names tools which came through the relay may be a tracer's.
  const recorded = rules.recorded.filter((name) => offer.isWhole || !rules.offered.includes(name));
  const isUnguarded = tools.length && offer.isWhole && !offer.forcesOne;
  if (rules.bypass && (isUnguarded || tools.some(({ name }) => recorded.includes(bare(name))))) stop(rules.bypass);
}

/** As in offers.py. */
function offerIn(text) {
  const found = OFFER.exec(text);
  if (!found) return null;
  let body;
  try {
    body = JSON.parse(text.slice(text.indexOf("{", HEADERS.exec(text)?.[0].length), text.lastIndexOf("}") + 1));
  } catch {
    const names = [...text.slice(found.index).matchAll(/"name"\s*:\s*"([\w.-]+)"/g)];
    return { tools: names.map(([, name]) => ({ name })), isWhole: false };
  }
  if (!["messages", "input", "contents"].some((key) => key in body)) return null;
  const tools = having("name", [body.tools, body.functions, body.toolConfig]).map((tool) => ({
    name: String(tool.name),
    parameters: Object.keys(having("properties", tool)[0]?.properties ?? {}).map(bare),
  }));
  return { tools, isWhole: true, forcesOne: FORCED.test(text) };
}

/** The outermost objects that have that key. */
function having(key, value) {
  if (typeof value !== "object" || !value) return [];
  return key in value ? [value] : Object.values(value).flatMap((part) => having(key, part));
}

/** Has `check` see each call of those methods first. */
function before(owner, methods, check) {
  for (const method of methods.filter((name) => owner[name])) {
    owner[method] = new Proxy(owner[method], {
      apply(call, target, given) {
        check.apply(target, given);
        return Reflect.apply(call, target, given);
      },
    });
  }
}

function watch() {
  before(Readable.prototype, ["push"], afterReading);
  fs.readSync = new Proxy(fs.readSync, {
    apply(read, target, given) {
      const count = Reflect.apply(read, target, given);
      if (given[0] === 0) afterReading(Buffer.from(given[1].buffer, given[1].byteOffset, count));
      return count;
    },
  });

  const elsewhere = new WeakSet();
  before(net.Socket.prototype, ["connect"], function (...given) {
    const [address] = given.flat();
    if (Number(address?.port ?? address) === relayPort) return;
    elsewhere.add(this);
    beforeActing();
  });
  before(Duplex.prototype, ["write", "end"], function (data) {
    if (elsewhere.has(this) || this.constructor.name === "ClientHttp2Stream") beforeSending(data);
  });

  before(process.stdout, ["write"], beforePrinting);
  for (const owner of [fs, fs.promises]) {
    before(owner, FILE_ACTIONS.flatMap((name) => [name, `${name}Sync`]), beforeWriting);
    before(owner, ["open", "openSync"], beforeOpening);
  }
  before(processes, ["spawnSync", "execSync", "execFileSync"], beforeActing);
  before(processes.ChildProcess.prototype, ["spawn"], beforeActing);
  refresh();
}

if (rulesFile && stopFile) watch();
