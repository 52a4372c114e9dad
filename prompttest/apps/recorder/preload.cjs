// Node ignores HTTPS_PROXY. This leads its calls to a model to the recorder from beneath the libraries,
// which therefore still see the vendor's address. It is loaded through NODE_OPTIONS.
const https = require("node:https");

const recorded = new RegExp(`^(${process.env.PROMPTTEST_RECORDED_ORIGINS})$`);
const entrance = process.env.PROMPTTEST_RECORDER;

function redirectFetch() {
  const plainFetch = globalThis.fetch;
  globalThis.fetch = function fetch(input, options) {
    const address = String(input?.url ?? input);
    const url = URL.canParse(address) && new URL(address);
    if (!url || !recorded.test(url.origin)) return plainFetch(input, options);
    const redirected = `${entrance}/-/${url.origin.replace("://", "/")}${url.pathname}${url.search}`;
    return plainFetch(input instanceof Request ? new Request(redirected, input) : redirected, options);
  };
}

// For the libraries that are built on `https.request`.
function tunnelHttps() {
  const plainConnection = https.Agent.prototype.createConnection;
  https.Agent.prototype.createConnection = function (options, done) {
    const path = `${options?.host}:${options?.port}`;
    if (!recorded.test(`https://${path.replace(/:443$/, "")}`)) return plainConnection.apply(this, arguments);
    const { port, pathname } = new URL(entrance);
    const headers = { "proxy-authorization": `Basic ${btoa(`prompttest:${pathname.slice(1)}`)}` };
    require("node:http")
      .request({ host: "127.0.0.1", port, method: "CONNECT", path, headers, agent: false })
      .on("connect", (_, socket) => done(null, plainConnection.call(this, { ...options, socket })))
      .on("error", done)
      .end();
  };
}

if (entrance) {
  if (globalThis.fetch) redirectFetch();
  tunnelHttps();
}
