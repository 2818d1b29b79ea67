// Notes which functions and spans of the project's scripts a Node process has run, from V8's own coverage.
// NODE_V8_COVERAGE writes only on exit, which is too late for an exec runner, and covers every library.
"use strict";
const fs = require("fs");
const path = require("path");
const { fileURLToPath } = require("url");

const [tree, folder, marksFile] = JSON.parse(process.env.WHATIFD_MARKS || "[]");
const scripts = new Map();
const written = new Set();

const isLibrarys = (file) => file.split(path.sep).includes("node_modules") || path.dirname(file) === __dirname;
const isProjects = (file) => file.startsWith(path.join(tree, path.sep)) && !isLibrarys(file);

function write(marks) {
  const fresh = marks.filter((mark) => !written.has(mark) && written.add(mark));
  if (fresh.length) fs.appendFileSync(marksFile, `${fresh.join("\0")}\0`);
}

/** Notes the project's files that are read. Loaders read scripts too, which says nothing of what ran. */
function watchReads(owner, method) {
  const read = owner[method];
  owner[method] = function (given, ...rest) {
    try {
      const file = fs.realpathSync.native(given);
      if (isProjects(file) && !/\.[cm]?[jt]sx?$/.test(file)) write([path.relative(folder, file)]);
    } catch {
      // It is a descriptor, or a missing file, which the read itself reports.
    }
    return read.call(this, given, ...rest);
  };
}

/** A project's script, or null. One that a loader rewrote is null too, since its offsets are not the file's. */
function scriptOf({ url, functions }) {
  const file = url.startsWith("file:") ? fileURLToPath(url) : url;
  if (!isProjects(file) || !fs.existsSync(file)) return null;
  const { length } = fs.readFileSync(file, "utf8");
  const compiled = functions[0].ranges[0].endOffset;
  // Node strips types in place, and appends the script's name.
  const isSame = [url, file].some((name) => compiled === length + `\n\n//# sourceURL=${name}`.length);
  return isSame || compiled === length ? { name: path.relative(folder, file), length } : null;
}

function* marksOf(coverage) {
  if (!scripts.has(coverage.scriptId)) scripts.set(coverage.scriptId, scriptOf(coverage));
  const script = scripts.get(coverage.scriptId);
  if (!script) return;
  const ran = Buffer.alloc(script.length + 1);
  for (const { ranges } of coverage.functions) {
    // Outer ranges come first.
    for (const { startOffset, endOffset, count } of ranges) {
      ran.fill(count ? 1 : 0, Math.min(startOffset, script.length), Math.min(endOffset, script.length));
    }
  }
  yield `${script.name}::`;
  for (const { functionName, ranges } of coverage.functions) {
    if (functionName && ranges[0].count) yield `${script.name}::${functionName}`;
  }
  for (let start = ran.indexOf(1), end; start >= 0; start = ran.indexOf(1, end)) {
    end = ran.indexOf(0, start);
    yield `${script.name}::${start}-${end}`;
  }
}

function watch() {
  const session = new (require("inspector").Session)();
  session.connect();
  session.post("Profiler.enable");
  session.post("Profiler.startPreciseCoverage", { callCount: true, detailed: true });

  const save = () =>
    session.post("Profiler.takePreciseCoverage", (error, taken) => {
      if (!error) write(taken.result.flatMap((coverage) => [...marksOf(coverage)]));
    });
  process.on("exit", save);
  for (const method of ["readFileSync", "readFile", "createReadStream"]) watchReads(fs, method);
  watchReads(fs.promises, "readFile");

  // An exec runner lives on after it has answered.
  const saveFirst = (owner, method, position) => {
    const send = owner[method];
    owner[method] = function (...given) {
      if (/"replay_(response|error)"/.test(given[position])) save();
      return send.apply(this, given);
    };
  };
  saveFirst(process.stdout, "write", 0);
  saveFirst(fs, "writeSync", 1);
}

if (marksFile && process.features.inspector) watch();
