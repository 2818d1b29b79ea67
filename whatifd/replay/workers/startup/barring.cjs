// Stops a Node process before it runs a real tool, by the rules of barring.py.
// A breakpoint goes at the start of each of the project's functions that is named for a tool.
"use strict";
const fs = require("fs");
const net = require("net");
const processes = require("child_process");
const { Duplex, Readable } = require("stream");

const { WHATIFD_BARRED_TOOLS: rulesFile, WHATIFD_STOP_FILE: stopFile, WHATIFD_RELAY: relay } = process.env;
const { readFileSync, renameSync, statSync, writeFileSync, writeSync } = fs;
const relayPort = relay && Number(new URL(JSON.parse(relay)[0]).port);

const NOT_AN_ARGUMENT = ["ctx", "context", "args", ""];
const MISS = '"hit": false, "live": false}\n';
const OFFER = /"(?:tools|functions)"\s*:\s*\[\s*\{/;
const FORCED = /"tool_?choice"\s*:\s*\{(?![^}]*"(?:auto|any)")/i;
const NOT_THE_TOOL = /marks\.cjs|node_modules[\\/](pino|sonic-boom|winston|tsx|esbuild)\b/;
const FILE_ACTIONS = "write appendFile writeFile copyFile cp mkdir rename rm rmdir truncate unlink symlink".split(" ");
// What may stand between a function's name and its body: `(a) {`, `= async (a) =>`, `: function (a) {`,
// `= traced(a =>` and the like, with TypeScript's types.
const LIST = String.raw`\((?:[^()]|\([^()]*\))*\)`;
const HEAD = new RegExp(
  String.raw`["']?\s*(?:[:=]\s*(?:[\w$]+\(\s*)?(?:async\b\s*)?(?:function\b[\s*]*[\w$]*)?\s*)?` +
    String.raw`(${LIST}|[\w$]+(?=\s*=>))\s*(?::[^{};=]*)?(?:=>\s*\{?|\{)`,
  "y",
);

let rules = { tools: {} };
let version, session, seesFrames, hasMissed;
let awaited = [];
const scripts = [];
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
  if (session) scripts.forEach(setBreakpoints);
  else if (Object.keys(rules.tools).length && process.features.inspector) startDebugger();
}

function startDebugger() {
  session = new (require("inspector").Session)();
  session.connect();
  let isEnabled = false;
  session.on("Debugger.scriptParsed", ({ params: { url, scriptId } }) => {
    if (!/^(file:|\/)/.test(url) || /\/node_modules\/|\/startup\/(barring|marks)\.cjs$/.test(url)) return;
    scripts.push({ scriptId, searched: new Set() });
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

function setBreakpoints({ scriptId, searched }) {
  const wanted = new Set(Object.keys(rules.tools).filter((name) => !searched.has(name) && searched.add(name)));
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
    if (id) breakpoints.set(id, { name: bare(word), start, end, words: head[1].match(/[\w$]+/g) ?? [] });
  }
}

function enter(id, { functionLocation, callFrameId }) {
  const { name, start, end, words } = breakpoints.get(id);
  const isBefore = (one, other) => (one.lineNumber - other.lineNumber || one.columnNumber - other.columnNumber) < 0;
  // The name may have stood in a comment or a string, and then the breakpoint is another function's.
  if (isBefore(functionLocation, start) || isBefore(end, functionLocation)) return forget(id);
  const tool = rules.tools[name];
  const keysOf = (word) => {
    const expression = `typeof ${word} === "object" ? Object.keys(${word}) : []`;
    const asked = { callFrameId, expression, returnByValue: true, silent: true };
    return ask("Debugger.evaluateOnCallFrame", asked)?.result.value ?? [];
  };
  if (!tool || !isTool(tool.parameters, words, keysOf)) return;
  if (!rules.may_look_up) stop(tool.stop);
  // It may be the function that looks its tool up, so it can go on until it acts.
  if (seesFrames) awaited.push({ id, reason: tool.stop });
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
  if (kind === "tool_lookup") forget(awaited.at(-1)?.id);
  else if (kind) hasMissed = false;
  if (kind) awaited = [];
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
  const text = typeof data === "string" ? data : ArrayBuffer.isView(data) ? Buffer.from(data).toString("latin1") : "";
  const offer = OFFER.exec(text);
  if (offer) refresh();
  if (!offer || !rules.bypass) return;
  const names = [...text.slice(offer.index).matchAll(/"name"\s*:\s*"([\w.-]+)"/g)].map(([, name]) => bare(name));
  const { recorded, free, any } = rules.bypass;
  const isUnknown = names.length && !names.some((name) => free.includes(name)) && !FORCED.test(text);
  if (names.some((name) => recorded.includes(name)) || (any && isUnknown)) stop(rules.bypass.stop);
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
