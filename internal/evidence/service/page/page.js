// Records are other people's text. It enters the page only as text nodes, and no URL in it becomes a link.

const form = document.querySelector('form');
const main = document.querySelector('main');

async function get(path, signal) {
  const response = await fetch(path, { credentials: 'omit', mode: 'same-origin', redirect: 'error', signal });
  const body = await response.json();
  if (!response.ok) throw new Error(`${body.error}: ${body.message}`);
  return body;
}

const read = (tool, input, signal) => get(`/public/read/${tool}?input=${encodeURIComponent(JSON.stringify(input ?? {}))}`, signal);

function el(name, properties, ...children) {
  const element = Object.assign(document.createElement(name), properties);
  element.append(...children.flat().filter(Boolean));
  return element;
}

const faint = (...children) => el('p', { className: 'faint' }, ...children);
const tag = (text, warn) => el('span', { className: warn ? 'tag warn' : 'tag' }, text.replaceAll('_', ' '));
const link = (id, text) => el('a', { href: '#' + new URLSearchParams({ id }) }, text);
const section = (title, children) => children.length > 0 && el('section', {}, el('h3', {}, title), children);

function tags(record) {
  const kind = record.node_type?.split(':').pop() ?? record.relation_type ?? record.record_type ?? 'retraction';
  const review = record.trust.review_state;
  return el('div', {}, tag(kind, record.target || kind === 'CONTRADICTS'),
    record.trust.retracted && tag('retracted', true),
    review && [tag('in a project'), tag(review, review === 'challenged')]);
}

const card = (record, ...more) => el('article', {}, tags(record), link(record.event_id, record.contributed.title),
  record.contributed.description && el('p', {}, record.contributed.description), ...more);

function fields(values, className = '') {
  const text = (value) => typeof value === 'object' ? JSON.stringify(value, null, 2) : String(value);
  const given = Object.entries(values).filter(([, value]) => value !== undefined && value?.length !== 0);
  return el('dl', { className }, given.flatMap(([name, value]) => [el('dt', {}, name.replaceAll('_', ' ')), el('dd', {}, text(value))]));
}

// pager links to the next page within the same snapshot.
function pager(place, answer) {
  if (answer.data.next_after === null) return null;
  const next = new URLSearchParams(place);
  next.set('after', answer.data.next_after);
  if (answer.snapshot) next.set('snapshot', answer.snapshot);
  return el('p', {}, el('a', { href: '#' + next }, 'Next page'));
}

const paging = (place) => ({ after: Number(place.get('after')), snapshot: place.get('snapshot') ?? undefined });

async function searchView(place, signal) {
  const words = place.get('q') ?? '';
  const answer = place.get('in') === 'projects'
    ? await read('haidaa_search_project_records', { query: words, ...paging(place) }, signal)
    : await read('haidaa_search_public_graph', { text: words, node_type: place.get('in') || undefined, ...paging(place) }, signal);
  const { items, total, words: asked, words_matched: matched } = answer.data;
  const count = `${total.toLocaleString('en')} ${total === 1 ? 'record' : 'records'}`;
  return [faint(count, matched < asked && ` with ${matched} of the ${asked} words`), items.map((item) => card(item)), pager(place, answer)];
}

async function recordView(place, signal) {
  const id = place.get('id');
  const context = await read('haidaa_get_context', { event_id: id, ...paging(place) }, signal);
  const { data: record } = await read('haidaa_get_event', { event_id: id, snapshot: context.snapshot, full_text: true, include_inline_text: true }, signal);
  const { dependencies, dependents, relations = [], retractions = [], neighbours = [], reviews = [], notice } = context.data;
  const titles = new Map([...dependencies, ...neighbours].map((r) => [r.event_id, r.contributed.title + (r.trust.retracted ? ' (retracted)' : '')]));
  const end = (other) => other === id ? 'this record' : link(other, titles.get(other) ?? other);
  const sentence = (r) => r.subject && faint(end(r.subject), ` ${r.relation_type.toLowerCase().replace('_', ' ')} `, end(r.object));
  const content = record.contributed.attributes ?? record.contributed;
  const title = content.title ?? context.data.record.contributed.title;
  const receipt = record.provenance?.receipt;
  return [
    el('article', {}, tags(record), el('h2', {}, title), sentence(record),
      fields(Object.fromEntries(Object.entries(content).filter(([name, value]) => value !== title && !['subject', 'object', 'relation_type'].includes(name))))),
    section('Retractions', retractions.map((r) => card(r, faint('Retracts ', r.target === id ? 'this record' : link(r.target, 'a relation'))))),
    section('Relations', relations.map((r) => card(r, sentence(r)))),
    section('Reviews', reviews.map((r) => el('article', {}, tag(r.decision, r.decision !== 'support'), el('p', {}, r.contributed.reason), faint(r.reviewer_key)))),
    section('Builds on', dependencies.map((r) => card(r))),
    section('Built on by', dependents.map((r) => card(r))),
    pager(place, context),
    record.ledger_proof && section('Ledger proof', [el('article', {},
      fields({ status: record.ledger_proof.status, ...record.ledger_proof.contributed }, 'names'), faint(record.ledger_proof.notice))]),
    section('Provenance', [el('article', {}, fields({
      id,
      signed_by: record.provenance?.signing_key_id ?? record.author_key,
      admitted: (receipt ?? record.audit_record).body.accepted_at,
      sequence: record.provenance?.sequence ?? record.sequence,
      receipt: receipt?.receipt_hash,
    }, 'names'))]),
    faint(notice),
  ];
}

let showing;

async function show() {
  showing?.abort();
  const { signal } = showing = new AbortController();
  const place = new URLSearchParams(location.hash.slice(1));
  if (!place.has('id')) {
    form.q.value = place.get('q') ?? '';
    form.in.value = place.get('in') ?? '';
  }
  const view = await (place.has('id') ? recordView : searchView)(place, signal)
    .catch((error) => [el('p', { className: 'warn', role: 'alert' }, error.message)]);
  if (signal.aborted) return;
  main.replaceChildren(el('div', {}, ...view));
  scrollTo(0, 0);
}

form.addEventListener('submit', (event) => {
  event.preventDefault();
  history.pushState(null, '', '#' + new URLSearchParams(new FormData(form)));
  show();
});
addEventListener('hashchange', show);
show();

if (document.modelContext?.registerTool) {
  for (const { route, ...tool } of (await get('/webmcp-contracts.json')).tools) {
    await document.modelContext.registerTool({ ...tool, execute: (input) => read(tool.name, input) });
  }
}
