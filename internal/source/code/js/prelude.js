// This runs in each new VM before the source does. Its value is the function
// through which Go drives the run. It guards nothing: the Engine checks all that leaves the worker.
(emit => {
  "use strict";
  delete globalThis.emit;
  const {parse, stringify, rawJSON} = JSON, evaluate = eval;
  const maxDepth = 256;
  let job;

  // decode is JSON.parse, except that an integer too large for a number becomes a BigInt.
  function decode(text, reviver) {
    if (!/\d{16}/.test(text)) return parse(text, reviver);
    return parse(text, function (key, value, context) {
      if (typeof value === "number" && !Number.isSafeInteger(value) && /^-?\d+$/.test(context.source)) value = BigInt(context.source);
      return typeof reviver === "function" ? reviver.call(this, key, value, context) : value;
    });
  }

  // fit ends the run at output that is surely too large, before it is copied or walked to its end.
  function fit(size) {
    if (size > job.limits.outputBytes) throw emit("full");
  }

  // encode is JSON.stringify, with a form for the types that it would refuse or show as {}.
  function encode(root, isOutput) {
    const path = [];
    let size = 0;
    const text = stringify(root, function (key, value) {
      if (isOutput && value !== undefined) fit(size += typeof value === "string" ? value.length : 1);
      if (typeof value === "bigint") return rawJSON(String(value));
      if (typeof value === "number" && !isOutput) exact(key, value);
      if (typeof value !== "object" || value === null) return value;
      if (value instanceof Map) value = [...value.keys()].every(k => typeof k === "string") ? Object.fromEntries(value) : [...value];
      else if (value instanceof Set) value = [...value];
      else if (value instanceof Error) value = {name: value.name, message: value.message, ...value};
      else if (value instanceof RegExp) return String(value);
      else if (value instanceof Promise) throw new TypeError(`${key ? `"${key}"` : "the value"} is a promise; await it first`);
      while (path.length && path.at(-1) !== this) path.pop();
      if (path.push(value) > maxDepth) throw new RangeError(`the value nests deeper than ${maxDepth} levels`);
      return value;
    });
    // Half a surrogate pair is not Unicode, and Sluice's JSON is.
    return text?.includes("\\ud") ? text.replace(/\\\\|\\ud[89a-f]../g, s => s.length > 2 ? "\ufffd" : s) : text;
  }

  function show(value) {
    if (typeof value === "string") fit(value.length);
    if (typeof value !== "object" || value instanceof Error) return String(value);
    try {
      return encode(value, true) ?? "undefined";
    } catch {
      return Object.prototype.toString.call(value);
    }
  }
  const printer = stream => (...values) => void emit(stream, values.map(show).join(" ") + "\n");
  const log = printer("stdout"), warn = printer("stderr");
  const define = (name, value) => Object.defineProperty(globalThis, name, {value, writable: true, configurable: true});
  define("console", {
    log, info: log, debug: log, dir: log, table: log, warn, error: warn,
    assert: (ok, ...values) => ok ? undefined : warn("Assertion failed", ...values),
  });

  function exact(key, n) {
    if (!Number.isFinite(n)) throw new RangeError(`the argument "${key}" is ${n}, which JSON cannot carry`);
    if (Number.isInteger(n) && !Number.isSafeInteger(n)) {
      throw new RangeError(`the argument "${key}" is too large for a number and may have been rounded; write it as a BigInt, such as 9007199254740993n`);
    }
  }

  const waiting = new Map;
  const call = (tool, args = {}) => new Promise((resolve, reject) => {
    const error = new Error; // made here, where the stack still shows the caller's line
    waiting.set(emit("call", tool, encode(args, false)), {resolve, reject, error});
  });
  const tool = path => new Proxy(args => call(path.join("/"), args), {
    get: (_, name) => typeof name === "symbol" || name === "then" || name === "toJSON" ? undefined : tool([...path, name]),
  });

  // resolve finds namespace.symbol, and the object that holds it.
  function resolve({namespace, symbol}, exports) {
    const path = [...namespace.split("."), symbol];
    if (path[0] === "globalThis") path.shift();
    let holder, value;
    if (exports && symbol in exports) {
      value = exports[symbol];
    } else if (/^[\p{ID_Start}$_][\p{ID_Continue}$]*$/u.test(path[0])) {
      try {
        value = evaluate(path[0]); // a bare name, since let and const make no property of globalThis
      } catch {}
      for (const name of path.slice(1)) [holder, value] = [value, value?.[name]];
    }
    if (typeof value !== "function") {
      throw new ReferenceError(`${namespace}.${symbol} is not a function; one declared at the top level is in the namespace globalThis`);
    }
    return [value, holder];
  }

  async function follow(loading) {
    let {value, exports} = await loading;
    value = await (exports ? exports.default : value);
    if (job.operation === "sandbox.check") {
      for (const [name, f] of job.checkProfile === "test" ? Object.entries(exports ?? globalThis) : []) {
        if (name.startsWith("test") && typeof f === "function") await f();
      }
      return emit("done");
    }
    if (job.operation === "sandbox.call") value = await Reflect.apply(...resolve(job, exports), job.arguments);
    const json = typeof value === "number" && !Number.isFinite(value) ? undefined : encode(value, true);
    emit("value", typeof value === "string" || json === undefined ? String(value) : json, json);
  }

  const steps = {
    prepare(text) {
      job = decode(text);
      if (job.operation !== "script") return;
      define("tools", tool([]));
      // Tools put JSON in text, and scripts parse it themselves.
      JSON.parse = decode;
      Object.defineProperty(BigInt.prototype, "toJSON", {value() { return rawJSON(String(this)); }, writable: true, configurable: true});
    },
    follow(loading) {
      follow(loading).catch(e => emit("thrown", show(e), e?.stack));
    },
    answer(id, value, failure) {
      const {resolve, reject, error} = waiting.get(id);
      waiting.delete(id);
      if (failure) reject(Object.assign(error, {name: "ToolError"}, decode(failure)));
      else resolve(decode(value));
    },
  };
  return (step, ...args) => steps[step](...args);
})(emit)
