// Runs the user's JavaScript and TypeScript functions, in the user's node. function_process.py describes the messages.
import { AsyncLocalStorage } from "node:async_hooks";
import fs from "node:fs";
import http from "node:http";
import { createRequire, syncBuiltinESMExports } from "node:module";
import { relative, resolve, sep } from "node:path";
import { createInterface } from "node:readline";
import { fileURLToPath, pathToFileURL } from "node:url";

const RUN_HEADER = "x-prompttest-run";
const currentRun = new AsyncLocalStorage();
// Installed packages, and what node and tsx read to find a module.
const NOT_DATA = /[\\/](node_modules[\\/]|(package|[jt]sconfig[\w.-]*)\.json$)/;
const newlyOpened = new Set();
const root = process.cwd();
const functions = new Map();
const knownVariables = { ...process.env };
const writeReply = process.stdout.write.bind(process.stdout);
process.stdout.write = process.stderr.write.bind(process.stderr);

function nameTheRunOnRequests(recorder) {
  const plainFetch = globalThis.fetch;
  globalThis.fetch = (input, options) => {
    const run = currentRun.getStore();
    if (!run || !String(input?.url ?? input).startsWith(recorder)) return plainFetch(input, options);
    const headers = new Headers(options?.headers ?? input.headers);
    headers.set(RUN_HEADER, run);
    return plainFetch(input, { ...options, headers });
  };
  const plainRequest = http.request;
  http.request = (...values) => {
    const request = plainRequest(...values);
    const run = currentRun.getStore();
    const isForRecorder = request.path.startsWith(new URL(recorder).pathname);
    if (run && isForRecorder && !request.headersSent) request.setHeader(RUN_HEADER, run);
    return request;
  };
}

// Sees what goes through `fs`, which leaves out native modules and other processes.
function noteOpenedFiles() {
  const readers = [
    [fs, ["readFile", "readFileSync", "open", "openSync"]],
    [fs.promises, ["readFile", "open"]],
  ];
  for (const [owner, names] of readers) {
    for (const name of names) {
      owner[name] = new Proxy(owner[name], {
        apply(read, self, values) {
          const [file, flags] = values;
          const onlyWrites = name.startsWith("open") && /^[wa]/.test(flags);
          if (!onlyWrites && typeof file === "string") newlyOpened.add(resolve(file));
          if (!onlyWrites && file?.protocol === "file:") newlyOpened.add(fileURLToPath(file));
          return Reflect.apply(read, self, values);
        },
      });
    }
  }
}

// Lists them from the root, or in full where they lie outside it.
function takeOpenedFiles() {
  const files = [];
  for (const file of newlyOpened) {
    try {
      files.push(fs.realpathSync(file));
    } catch {
      // It was looked for in vain, or has been deleted since.
    }
  }
  newlyOpened.clear();
  return files
    .filter((file) => !NOT_DATA.test(file))
    .map((file) => (file.startsWith(root + sep) ? relative(root, file).replaceAll(sep, "/") : file));
}

// Keeps the recorder in between when the code sets an address itself, as a `.env` with override does.
function recordAssignedAddresses(recorder, variables) {
  process.env = new Proxy(process.env, {
    set(env, name, value) {
      const parts = variables.includes(name) && /^(https?:\/\/[^/@?]+)([^@?]*)$/.exec(value);
      if (parts && !String(value).startsWith(recorder)) {
        value = `${recorder}/${name}=${Buffer.from(parts[1]).toString("hex")}${parts[2]}`;
      }
      env[name] = value;
      return true;
    },
  });
}

// tsx comes first, since node's own support reads neither tsconfig.json nor imports without an ending.
async function allowTypeScript(file) {
  let tsx;
  try {
    tsx = createRequire(file).resolve("tsx");
  } catch {
    if (process.features.typescript) return;
    throw new Error(`node ${process.version} cannot run TypeScript; run npm install --save-dev tsx`);
  }
  await import(pathToFileURL(tsx));
}

async function load(reference) {
  const colon = reference.lastIndexOf(":");
  const [file, name] = [resolve(root, reference.slice(0, colon)), reference.slice(colon + 1)];
  if (/\.([cm]?ts|[jt]sx)$/.test(file)) await allowTypeScript(file);
  const module = await import(pathToFileURL(file));
  // What CommonJS exports may be found only under `default`.
  const found = [module[name], module.default?.[name]].find((value) => typeof value === "function");
  if (!found) throw new Error(`the file exports no function "${name}"`);
  return found;
}

function reply(call, fields) {
  const changed = Object.entries(process.env).filter(([name, value]) => knownVariables[name] !== value);
  const newVariables = Object.fromEntries(changed);
  Object.assign(knownVariables, newVariables);
  const message = { id: call.id, new_variables: newVariables, opened: takeOpenedFiles(), ...fields };
  writeReply(`\x1e${JSON.stringify(message)}\n`);
}

async function answer(call) {
  try {
    if (!functions.has(call.function)) functions.set(call.function, load(call.function));
    const found = await functions.get(call.function);
    if (call.arguments === null) return reply(call, { outcome: "loaded" });
    const started = performance.now();
    const value = await currentRun.run(call.id, () => found(...call.arguments));
    reply(call, { outcome: "returned", value, seconds: (performance.now() - started) / 1000 });
  } catch (error) {
    reply(call, { outcome: "raised", cause: String(error) });
  }
}

const lines = createInterface({ input: process.stdin });
lines.on("close", () => process.exit());
lines.once("line", (first) => {
  const options = JSON.parse(first);
  if (options.recorder) {
    nameTheRunOnRequests(options.recorder);
    recordAssignedAddresses(options.recorder, options.address_variables);
  }
  noteOpenedFiles();
  syncBuiltinESMExports();
  process.chdir(options.folder);
  lines.on("line", (line) => answer(JSON.parse(line)));
});
