// Tells the guard in leaks.py of each file outside the copy that has a changed file's name.
// A check's process also lists all that it reads inside the copy, in the file that PROMPTTEST_READS names.
// Every node that starts in the copy runs this file first. It sees what goes through `fs`.
const fs = require("node:fs");
const { syncBuiltinESMExports } = require("node:module");
const { basename, join } = require("node:path");
const { fileURLToPath } = require("node:url");

const copy = process.env.PROMPTTEST_COPY;
const reads = process.env.PROMPTTEST_READS;

function note(names, file) {
  try {
    const path = file instanceof URL ? fileURLToPath(file) : String(file);
    const isNamed = names.has(basename(path));
    if (!isNamed && !reads) return;
    const real = fs.existsSync(path) ? fs.realpathSync(path) : path;
    if (real.startsWith(`${copy}/`)) {
      if (reads) fs.appendFileSync(reads, `${real.slice(copy.length + 1)}\n`);
    } else if (isNamed) {
      fs.appendFileSync(join(copy, "../.opened"), `${real}\n`);
    }
  } catch {
    // The call itself reports what is wrong with its argument.
  }
}

if (copy) {
  const names = new Set(JSON.parse(fs.readFileSync(join(copy, "../.names"), "utf8")));
  const readers = [
    [fs, ["readFile", "readFileSync", "open", "openSync"]],
    [fs.promises, ["readFile", "open"]],
  ];
  for (const [owner, functions] of readers) {
    for (const name of functions) {
      owner[name] = new Proxy(owner[name], {
        apply(read, self, values) {
          const onlyWrites = name.startsWith("open") && /^[wa]/.test(values[1]);
          if (!onlyWrites) note(names, values[0]);
          return Reflect.apply(read, self, values);
        },
      });
    }
  }
  syncBuiltinESMExports();
}
