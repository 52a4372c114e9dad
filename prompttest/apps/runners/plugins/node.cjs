// Loaded through NODE_OPTIONS into every node that a test command starts. In vitest and jest it adds itself
// as a reporter, and keeps to the chosen tests. In their workers it says which test is making a call.
// results.py has the format of what it writes.
const fs = require("node:fs");
const net = require("node:net");
const path = require("node:path");
const vm = require("node:vm");

const env = process.env;
const append = (file, fields) => fs.appendFileSync(file, `${JSON.stringify(fields)}\n`);
const fileId = (file) => path.relative(env.PROMPTTEST_FOLDER, file);
const idOf = (file, name) => `${fileId(file)} > ${name}`.replace(/\s+/g, " ").trim();
const vitestName = (task) => (task.suite?.name ? `${vitestName(task.suite)} > ${task.name}` : task.name);

class Reporter {
  // How often each id has come. Tests may share a name.
  seen = new Map();

  write(file, name, fields) {
    const id = idOf(file, name);
    const number = (this.seen.get(id) ?? 0) + 1;
    this.seen.set(id, number);
    append(env.PROMPTTEST_REPORT, { id: number > 1 ? `${id} #${number}` : id, file, ...fields });
  }

  writeBrokenFile(file, reason) {
    append(env.PROMPTTEST_REPORT, { id: fileId(file), passed: false, reason, is_file: true });
  }

  // jest
  onTestResult(_, { testFilePath, testResults, testExecError }) {
    if (testExecError) this.writeBrokenFile(testFilePath, testExecError.message);
    for (const test of testResults) {
      const skipped = !["passed", "failed"].includes(test.status) || Boolean(test.failing);
      const passed = test.status === "passed" && !(test.invocations > 1);
      const message = test.failureMessages[0] ?? "it failed, and passed only on a retry";
      const reason = passed ? undefined : message.split(/\n\s+at /)[0];
      this.write(testFilePath, test.fullName, { skipped, passed, reason });
    }
  }

  // vitest from 3 on, and before that.
  onTestRunEnd(modules) {
    this.onFinished(modules.map((module) => module.task));
  }

  onFinished(files) {
    if (this.hasFinished) return;
    this.hasFinished = true;
    for (const file of files) {
      const [error] = file.result?.errors ?? [];
      if (error) this.writeBrokenFile(file.filepath, error.message);
      this.writeTasks(file.tasks);
    }
  }

  writeTasks(tasks, suiteError) {
    for (const task of tasks) {
      // A pass after retries keeps the errors of its attempts.
      const error = task.result?.errors?.[0] ?? suiteError;
      if (task.tasks) {
        this.writeTasks(task.tasks, error);
        continue;
      }
      const hasPassed = task.result?.state === "pass" && !task.result.retryCount;
      const hasFailed = task.result?.state === "fail" || Boolean(error);
      const fields = { skipped: Boolean(task.fails) || !(hasPassed || hasFailed), passed: hasPassed && !hasFailed };
      const score = task.meta?.score ?? task.meta?.eval?.avgScore;
      this.write(task.file.filepath, vitestName(task), { ...fields, reason: error?.message, score });
    }
  }
}

function chosenNames() {
  const ids = fs.readFileSync(env.PROMPTTEST_CASES, "utf8").split("\n").filter(Boolean);
  const names = ids.map((id) => id.slice(id.indexOf(" > ") + 3).replace(/ #\d+$/, ""));
  const escaped = names.map((name) => name.replace(/[.*+?^${}()|[\]\\]/g, "\\$&"));
  // Both runners match a name whose parts are joined by spaces.
  return `^\\s*(${escaped.map((name) => name.replace(/ > | /g, "[\\s>]+")).join("|")})( #\\d+)?\\s*$`;
}

function removeOption(...names) {
  for (let index = process.argv.length - 1; index > 1; index--) {
    const [name, value] = process.argv[index].split("=");
    if (names.includes(name)) process.argv.splice(index, value === undefined ? 2 : 1);
  }
}

function addOptions() {
  const runner = /(?:^|\/)(vitest|jest)(?:\.[cm]?js)?$/.exec(process.argv[1] ?? "")?.[1];
  if (!runner) return;
  if (env.PROMPTTEST_CASES) {
    removeOption("-t", "--testNamePattern");
    process.argv.push(`--testNamePattern=${chosenNames()}`);
  }
  if (runner === "vitest") {
    removeOption("--bail");
    process.argv.push("--run", "--bail=0", `--reporter=${__filename}`, "--reporter=dot");
  } else {
    process.argv = process.argv.filter((word) => !/^(--bail|-b)(=|$)/.test(word));
    process.argv.push("--bail=0", `--reporters=${__filename}`, "--reporters=default");
  }
}

function markCalls() {
  // jest runs each file in a context of its own, one at a time in a process.
  let context;
  const createContext = vm.createContext;
  vm.createContext = (...given) => (context = createContext(...given));

  function currentTest() {
    const task = globalThis.__vitest_worker__?.current;
    // Tests that run side by side cannot be told apart.
    if (task?.type === "test") return task.concurrent ? null : idOf(task.file.filepath, vitestName(task));
    const state = context?.[Symbol.for("$$jest-matchers-object")]?.state;
    return state?.currentTestName ? idOf(state.testPath, state.currentTestName) : null;
  }

  const write = net.Socket.prototype.write;
  net.Socket.prototype.write = function (...given) {
    const mark = () => {
      if (String(this.remotePort) !== env.PROMPTTEST_PORT) return;
      append(env.PROMPTTEST_MARKS, { port: this.localPort, process: `port ${this.localPort}`, id: currentTest() });
    };
    if (this.connecting) this.prependOnceListener("connect", mark);
    else mark();
    return write.apply(this, given);
  };
}

// A runner may load this file again as its reporter.
if (!process.prompttestIsLoaded) {
  process.prompttestIsLoaded = true;
  addOptions();
  markCalls();
}
module.exports = Reporter;
