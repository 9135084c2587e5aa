// The server renders every page. This script fetches them with the session's key,
// keeps their live parts fresh, sends forms, and talks to passkeys.

const POLL_MS = 1000;
// Buttons wait this long, so that a click or key meant for one call cannot answer the next.
const SETTLE_MS = 400;

const $ = (selector, root = document) => root.querySelector(selector);
const $$ = (selector, root = document) => [...root.querySelectorAll(selector)];

function send(url, options = {}, key = localStorage.getItem("key")) {
  return fetch(url, { ...options, headers: { "Sluice-Key": key || "none" } });
}

// ---- Pages

// turn counts changes of page, so that a late answer cannot undo one.
let turn = 0;
// served holds each live part as the server wrote it, before this script touched it.
const served = new WeakMap();

const parse = async (response) => new DOMParser().parseFromString(await response.text(), "text/html");

async function show(url, how = "pushState") {
  const mine = ++turn;
  const page = await parse(await send(url));
  if (mine !== turn) return;
  turn++;
  history[how](null, "", url);
  document.title = page.title;
  document.body = page.body;
  for (const part of $$("[data-live]")) served.set(part, part.outerHTML);
  prepare(document);
  $("main")?.focus({ preventScroll: true });
  $("header [aria-current]")?.scrollIntoView({ block: "nearest", inline: "center" });
  if (how === "pushState") scrollTo(0, 0);
}

function prepare(root) {
  for (const buttons of $$("[data-settle]", root)) setTimeout(() => (buttons.disabled = false), SETTLE_MS);
  showTimes();
}

async function poll() {
  if (!$("header.top")) return; // signed out
  const mine = turn;
  const source = $("[data-poll]");
  const whole = source && !document.hidden;
  const response = await send(whole ? source.dataset.poll || location.href : "/badge");
  const page = await parse(response);
  if (mine !== turn) return;
  if (response.status === 401) return show(location.href, "replaceState");
  if (!response.ok) throw new Error(response.statusText);
  document.title = (page.title.match(/^\(\d+\) /)?.[0] ?? "") + document.title.replace(/^\(\d+\) /, "");
  for (const fresh of $$("[data-live]", page)) {
    const part = document.getElementById(fresh.id);
    if (!part || served.get(part) === fresh.outerHTML || inUse(part)) continue;
    const focused = part.contains(document.activeElement) && document.activeElement.getAttribute("href");
    served.set(fresh, fresh.outerHTML);
    part.replaceWith(fresh);
    prepare(fresh);
    if (focused) $$("a", fresh).find((a) => a.getAttribute("href") === focused)?.focus();
  }
  showTimes();
}

// A list stands still while someone points at a link in it, or selects its text.
function inUse(part) {
  const selecting = !getSelection().isCollapsed && part.contains(getSelection().anchorNode);
  return "still" in part.dataset && (selecting || matchMedia("(hover)").matches && $("a:hover, .log:hover", part));
}

async function keepPolling() {
  const reached = await poll().then(() => true, () => false);
  document.documentElement.classList.toggle("offline", !reached);
  setTimeout(keepPolling, POLL_MS);
}

const relative = new Intl.RelativeTimeFormat("en", { numeric: "always" });
const formats = {
  today: new Intl.DateTimeFormat([], { timeStyle: "medium" }),
  clock: new Intl.DateTimeFormat([], { dateStyle: "medium", timeStyle: "medium" }),
  date: new Intl.DateTimeFormat([], { dateStyle: "medium" }),
};

function timeText(at, as) {
  if (as !== "ago") return formats[as === "clock" && at.toDateString() === new Date().toDateString() ? "today" : as].format(at);
  const seconds = (at - Date.now()) / 1000;
  const [unit, size] = [["day", 86400], ["hour", 3600], ["minute", 60]].find(([, size]) => Math.abs(seconds) >= size) ?? [];
  return unit ? relative.format(Math.round(seconds / size), unit) : seconds > 5 ? "within a minute" : "just now";
}

function showTimes() {
  for (const time of $$("time")) {
    const at = new Date(time.dateTime);
    const text = timeText(at, time.dataset.as);
    if (time.textContent !== text) Object.assign(time, { textContent: text, title: formats.clock.format(at) });
  }
}

// A failure stays until it is dismissed, since it may hold a command to copy.
function say(text, failed) {
  $(".toast")?.remove();
  if (!text) return;
  const toast = Object.assign(document.createElement("div"), { className: failed ? "toast bad" : "toast", role: failed ? "alert" : "status" });
  document.body.append(toast);
  toast.textContent = text;
  if (failed) toast.append(Object.assign(document.createElement("button"), { textContent: "Close", onclick: () => toast.remove() }));
  else setTimeout(() => toast.remove(), 4000);
}

function fail(error) {
  const known = { TypeError: "Sluice does not answer. Is it still running?", NotAllowedError: "The passkey was not used, so nothing has changed." };
  say(known[error.name] ?? error.message, true);
}

// ---- Forms and passkeys

const encode = (bytes) => btoa(String.fromCharCode(...new Uint8Array(bytes))).replaceAll("+", "-").replaceAll("/", "_").replaceAll("=", "");
const decode = (text) => Uint8Array.from(atob(text.replaceAll("-", "+").replaceAll("_", "/")), (c) => c.charCodeAt(0));
const random = () => crypto.getRandomValues(new Uint8Array(32));

function passkeys() {
  if (!navigator.credentials) throw new Error("Passkeys need https://, or the host name localhost.");
  return navigator.credentials;
}

// The challenge is unchecked, because no attestation is asked for: enrolling a key is the admin's word.
async function makePasskey(fields) {
  const name = fields.get("name");
  const made = await passkeys().create({ publicKey: {
    challenge: random(),
    rp: { name: "Sluice" },
    user: { id: random(), name, displayName: `${name} (Sluice approver)` },
    pubKeyCredParams: [-7, -8, -257].map((alg) => ({ type: "public-key", alg })),
    authenticatorSelection: { residentKey: "preferred", userVerification: "preferred" },
  } });
  fields.set("new_credential", made.id);
  fields.set("new_key", encode(made.response.getPublicKey()));
}

async function sign(fields, { ticket, challenge, credentials }) {
  const { id, response } = await passkeys().get({ publicKey: {
    challenge: decode(challenge),
    allowCredentials: credentials.map((id) => ({ type: "public-key", id: decode(id) })),
    userVerification: "preferred",
  } });
  fields.set("ticket", ticket);
  fields.set("credential", id);
  fields.set("signature", [response.authenticatorData, response.clientDataJSON, response.signature].map(encode).join("."));
}

async function post(form, fields) {
  if ("passkey" in form.dataset) await makePasskey(fields);
  const ask = async () => {
    const response = await send(form.getAttribute("action"), { method: "POST", body: fields });
    return { ok: response.ok, ...(await response.json()) };
  };
  let reply = await ask();
  if (reply.sign) {
    await sign(fields, reply.sign);
    reply = await ask();
  }
  if (!reply.ok) throw new Error(reply.message);
  await show(reply.next ?? location.href, "replaceState");
  say(reply.message);
  if (fields.has("text")) $("[name=text]").focus();
}

addEventListener("submit", (event) => {
  event.preventDefault();
  const { target: form, submitter } = event;
  const fields = new URLSearchParams(new FormData(form, submitter));
  if (form.method === "get") {
    show(`${form.getAttribute("action")}?${new URLSearchParams([...fields].filter(([, value]) => value))}`).catch(fail);
  } else if (!form.ariaBusy && (!submitter?.dataset.confirm || confirm(submitter.dataset.confirm))) {
    form.ariaBusy = "true";
    post(form, fields).catch(fail).finally(() => (form.ariaBusy = null));
  }
});

addEventListener("change", ({ target }) => target.matches(".filters select") && target.form.requestSubmit());

addEventListener("click", (event) => {
  const link = event.target.closest("a[href^='/']:not([data-away])");
  const name = event.target.dataset.save;
  if (link && !event.ctrlKey && !event.metaKey && !event.shiftKey) {
    event.preventDefault();
    show(link.href).catch(fail);
  } else if (name) {
    Object.assign(document.createElement("a"), { download: name, href: URL.createObjectURL(new Blob([$("#file").textContent])) }).click();
  }
});

addEventListener("keydown", (event) => {
  if (event.key === "Escape") return document.activeElement.blur();
  if (event.repeat || event.ctrlKey || event.metaKey || event.altKey || event.target.matches("input, select")) return;
  const target = $$("[data-key]").find((e) => e.dataset.key === event.key);
  if (!target) return;
  event.preventDefault();
  target.matches("input") ? target.focus() : target.click();
});

addEventListener("popstate", () => show(location.href, "replaceState").catch(fail));

// ---- Start

// A sign-in ends here with the key in the fragment. It is tried before it is kept, so that no link can sign anyone out.
async function firstPage() {
  const given = new URLSearchParams(location.hash.slice(1));
  if (!given.has("key")) return location.href;
  history.replaceState(null, "", "/");
  if (!(await send("/badge", {}, given.get("key"))).ok) return "/";
  localStorage.setItem("key", given.get("key"));
  const next = new URL(given.get("next") || "/", location.origin);
  if (next.origin === location.origin && next.href !== location.href) location.replace(next.origin + next.pathname + next.search);
  return "/";
}

if ("shell" in document.body.dataset) {
  firstPage().then((url) => show(url, "replaceState")).catch(fail).finally(keepPolling);
}
