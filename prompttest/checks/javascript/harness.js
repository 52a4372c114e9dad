// Runs one check. Takes the request as JSON, and returns a function that gives the result as JSON once
// all promises have settled. A request without `output` only asks whether the body compiles.
//
// The result has `missing`, each [owner, name] that the code read and that does not exist, and an `outcome`:
//   passed, failed   the code's verdict, with its reason as `detail`, and its `score` if it has one
//   score            a number, as `score`
//   unreadable       the code could not cope with this answer, which fails the run
//   mistake          the code is wrong, whatever the answer
//   stopped          it ran out of memory or stack
(requestText) => {
  const { body, output, variables, messages, retrieved } = JSON.parse(requestText);
  const { stringify } = JSON;
  const missing = [];
  const NO_RETURN = "the code ended without return";

  function watched(target, owner, applies = () => true) {
    return new Proxy(target, {
      get(object, name, receiver) {
        const isName = typeof name === "string" && !/^(-?\d+|undefined|then|toJSON)$/.test(name);
        if (isName && !(name in object) && missing.length < 100 && applies(receiver)) {
          missing.push([owner, name]);
        }
        return Reflect.get(object, name, receiver);
      },
    });
  }

  function fromValue(value) {
    if (typeof value === "boolean") return { outcome: value ? "passed" : "failed" };
    if (Number.isFinite(value)) return { outcome: "score", score: value };
    if (typeof value?.pass === "boolean") {
      const score = Number.isFinite(value.score) ? value.score : undefined;
      return { outcome: value.pass ? "passed" : "failed", detail: String(value.reason ?? ""), score };
    }
    if (value === NO_RETURN) return { outcome: "mistake", detail: "ended without returning a result" };
    // What `output.match(…) && …` or `JSON.parse(output).ok` gives where the answer lacks that.
    if (typeof value === "number") return { outcome: "unreadable", detail: `returned ${value}` };
    const hasEmptyPass = value instanceof Object && "pass" in value && !value.pass;
    if (!value || hasEmptyPass) return { outcome: "unreadable", detail: `returned ${stringify(value)}` };
    const type = Array.isArray(value) ? "array" : typeof value;
    return { outcome: "mistake", detail: `returned a value of type ${type}, not true, false, a number or {pass}` };
  }

  // JSON holds no functions, so a method that nothing built in has is a slip, and not the answer's fault.
  function unknownMethod() {
    const owners = [String, Array, Object, Number, RegExp, Date, Map, Set, Promise, Function, Iterator];
    const places = [...owners, ...owners.map((owner) => owner.prototype), Math, JSON, Reflect, console];
    const known = new Set(places.flatMap(Object.getOwnPropertyNames));
    const code = body.replace(/"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'/g, "");
    const called = [...code.matchAll(/\.\s*([A-Za-z_]\w*)\s*\(/g)].map((match) => match[1]);
    return called.find((name) => !known.has(name));
  }

  function fromError(error) {
    const detail = `threw ${error}`;
    // With no memory left for an error, the engine throws null.
    const isLimit = error instanceof RangeError && /call stack|string length|too long/.test(error.message);
    if (error === null || error instanceof InternalError || isLimit) {
      return { outcome: "stopped", detail: "ran out of memory" };
    }
    const isBadPattern = error instanceof SyntaxError && !/^\s*at parse /m.test(error.stack);
    if (error instanceof ReferenceError || isBadPattern) return { outcome: "mistake", detail };
    if (error instanceof TypeError) {
      const method = error.message.includes("not a function") && unknownMethod();
      if (method) return { outcome: "mistake", detail: `calls ${method}(), which does not exist` };
      // Only code that takes the answer apart can meet a value of a type that it did not expect.
      const takesApart = /parse|match|exec|find|\bat\(|pop\(|shift\(|reduce\(|throw|[\w)\]]\[/.test(body);
      if (!takesApart || error.message.includes("read-only")) return { outcome: "mistake", detail };
    }
    return { outcome: "unreadable", detail };
  }

  function compile() {
    return new Function("output", "context", `${body}\n;return ${stringify(NO_RETURN)}`);
  }

  async function run() {
    const check = compile();
    globalThis.console = { log() {}, info() {}, warn() {}, error() {}, debug() {} };
    // Noted, not thrown, so that the code's own `catch` cannot hide a misspelled name.
    Object.setPrototypeOf(globalThis, watched({}, "global"));
    // A string from parsed JSON may stand where the code expects an object, which is the answer's fault.
    const isAnswerText = (text) => text === output || !body.includes("parse");
    Object.setPrototypeOf(String.prototype, watched({}, "string", isAnswerText));
    const context = watched({ vars: watched(variables, "vars"), messages, context: retrieved }, "context");
    return fromValue(await check(output, context));
  }

  let result = { outcome: "mistake", detail: "returned a promise that never settles" };
  if (output === undefined) {
    try {
      compile();
      result = { outcome: "passed" };
    } catch (error) {
      result = { outcome: "mistake", detail: String(error.message) };
    }
  } else {
    run().catch(fromError).then((settled) => (result = settled));
  }
  return () => stringify({ ...result, missing });
};
