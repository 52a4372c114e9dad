// Runs one of the user's JavaScript or TypeScript functions, in the user's node. workers.py describes the messages.
import { createRequire } from "node:module";
import { Socket } from "node:net";
import { resolve } from "node:path";
import { createInterface } from "node:readline";
import { pathToFileURL } from "node:url";

// The application may read its own arguments.
const connection = new Socket({ fd: Number(process.argv.pop()) });
const knownVariables = { ...process.env };
let loaded;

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

async function load({ function: reference, folder }) {
  const colon = reference.lastIndexOf(":");
  const [file, name] = [resolve(reference.slice(0, colon)), reference.slice(colon + 1)];
  process.chdir(folder);
  if (/\.([cm]?ts|[jt]sx)$/.test(file)) await allowTypeScript(file);
  const module = await import(pathToFileURL(file));
  // What CommonJS exports may be found only under `default`.
  loaded = [module[name], module.default?.[name]].find((value) => typeof value === "function");
  if (!loaded) throw new Error(`the file exports no function "${name}"`);
  return { can_fork: false, bytes: process.memoryUsage.rss() };
}

async function call(values) {
  const started = performance.now();
  let value = await loaded(...values);
  if (kindOf(value) === "Response") {
    if (!value.ok) throw new Error(`its response has the status ${value.status}`);
    value = value.body;
  }
  const isStream = value?.[Symbol.asyncIterator] || kindOf(value) === "Generator";
  const reply = isStream ? { pieces: await collect(value) } : { value };
  return { ...reply, seconds: (performance.now() - started) / 1000 };
}

async function collect(stream) {
  const pieces = [];
  const decoder = new TextDecoder();
  for await (const piece of stream) {
    pieces.push(piece instanceof Uint8Array ? decoder.decode(piece, { stream: true }) : piece);
  }
  return pieces;
}

function kindOf(value) {
  return Object.prototype.toString.call(value).slice("[object ".length, -1);
}

// JSON would write a Map, or a promise that was not awaited, as {}.
function refuseOtherValues(key, value) {
  const isObject = typeof value === "object" && value !== null;
  const isOther = isObject ? !["Object", "Array"].includes(kindOf(value)) : typeof value === "function";
  if (isOther && (isObject || key === "value")) throw new Error(`a value of type ${kindOf(value)}`);
  return value;
}

function send(reply) {
  const changed = Object.entries(process.env).filter(([name, value]) => knownVariables[name] !== value);
  const newVariables = Object.fromEntries(changed);
  Object.assign(knownVariables, newVariables);
  let line;
  try {
    line = JSON.stringify({ ...reply, new_variables: newVariables }, refuseOtherValues);
  } catch (error) {
    line = JSON.stringify({ unusable: error.message, new_variables: newVariables });
  }
  // What it printed must arrive first, to be told from the next run's.
  process.stdout.write("", () => process.stderr.write("", () => connection.write(`${line}\n`)));
}

for await (const line of createInterface({ input: connection })) {
  const message = JSON.parse(line);
  try {
    send(await (message.load ? load(message.load) : call(message.call)));
  } catch (error) {
    send({ raised: String(error), traceback: String(error?.stack ?? error) });
  }
}
process.exit();
