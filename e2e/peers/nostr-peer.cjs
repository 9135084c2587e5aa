// npm nostr-tools in each of the roles that Sluice meets. Usage: nostr-peer.cjs ROLE SECRET-KEY URL ARG…
const assert = require('node:assert/strict')
const { randomBytes } = require('node:crypto')
const { finalizeEvent, getPublicKey, nip44, nip98 } = require('nostr-tools')
const { Relay, useWebSocketImplementation } = require('nostr-tools/relay')

useWebSocketImplementation(require('ws'))
const [role, secretHex, url, ...args] = process.argv.slice(2)
const secret = Buffer.from(secretHex, 'hex')
const self = getPublicKey(secret)
const sign = (kind, content, tags) => finalizeEvent({ kind, content, tags, created_at: Math.floor(Date.now() / 1000) }, secret)
const tag = (event, name) => event.tags.find(t => t[0] === name)?.[1]
const conversation = peer => nip44.getConversationKey(secret, peer)

async function connect() {
  const relay = await Relay.connect(url)
  while (!relay.challenge) await new Promise(resolve => setTimeout(resolve, 5))
  await relay.auth(async template => finalizeEvent(template, secret))
  return relay
}

const listen = (relay, filter, onevent) => new Promise(oneose => relay.subscribe([filter], { onevent, oneose }))

const roles = {
  // A client of a Sluice node, in the clear as NostrHost's adapter is, and encrypted.
  async client(server, digest) {
    const relay = await connect()
    const run = async (content, tags) => {
      const request = sign(2200, content, tags)
      await relay.publish(request)
      return new Promise(resolve => listen(relay, { kinds: [2204], authors: [server], '#e': [request.id] }, resolve))
    }
    const word = 'naïve "quotes" \\ <b> \u2028 \u007f \u0001 😀'
    const call = JSON.stringify({ tool: 'box.say', args: { word }, catalog_digest: digest })
    const plain = await run(call, [['note', word]])
    assert.equal(JSON.parse(plain.content).result.stdout, word + '\n')
    assert.equal(tag(plain, 'actor'), self)
    const sealed = await run(nip44.encrypt(call, conversation(server)), [['p', server], ['encrypted', 'nip44']])
    assert.deepEqual(JSON.parse(nip44.decrypt(sealed.content, conversation(server))), JSON.parse(plain.content))
    relay.close()
  },

  // An HTTP caller with NIP-98. It prints the response to one MCP request, having checked that misuses of it fail.
  async http(body) {
    const post = (authorization, sent = body, to = url) => fetch(to, {
      method: 'POST', body: sent,
      headers: {
        authorization, 'content-type': 'application/json', accept: 'application/json, text/event-stream',
        'mcp-protocol-version': JSON.parse(body).params._meta['io.modelcontextprotocol/protocolVersion'],
        'mcp-method': 'tools/call', 'mcp-name': JSON.parse(body).params.name,
      },
    })
    const token = (to = url, method = 'POST') => nip98.getToken(to, method,
      template => finalizeEvent({ ...template, tags: [...template.tags, ['nonce', randomBytes(16).toString('hex')]] }, secret), true, JSON.parse(body))
    const good = await token()
    assert.equal((await post(good, body + ' ')).status, 401, 'another body')
    assert.equal((await post(await token(url + '?x'))).status, 401, 'another URL')
    assert.equal((await post(await token(url, 'GET'))).status, 401, 'another method')
    const response = await post(good)
    console.log(response.status, await response.text())
    assert.equal((await post(good)).status, 401, 'a replay')
  },

  // A NIP-46 signer, which declines whatever mentions "box.wipe".
  async signer(pairing) {
    const relay = await connect()
    const paired = new Set()
    await listen(relay, { kinds: [24133], '#p': [self] }, event => {
      const { id, method, params } = JSON.parse(nip44.decrypt(event.content, conversation(event.pubkey)))
      if (method === 'connect' && params[1] === pairing) paired.add(event.pubkey)
      const reply = !paired.has(event.pubkey) ? { error: 'not paired' }
        : method === 'connect' ? { result: 'ack' }
        : method === 'get_public_key' ? { result: self }
        : params[0].includes('box.wipe') ? { error: 'declined' }
        : { result: JSON.stringify(finalizeEvent(JSON.parse(params[0]), secret)) }
      console.error(method, reply.error ?? 'done')
      relay.publish(sign(24133, nip44.encrypt(JSON.stringify({ id, ...reply }), conversation(event.pubkey)), [['p', event.pubkey]]))
    })
    console.error('ready')
  },

  // An executor that answers as NostrHost's is specified to: in the clear, with no tags on its 2210.
  async executor(digest, admin) {
    const relay = await connect()
    await listen(relay, { kinds: [2200] }, async request => {
      const { tool, args, catalog_digest } = JSON.parse(request.content)
      const actor = tag(request, 'actor') ?? request.pubkey
      const step = (kind, content) => relay.publish(sign(kind, content ? JSON.stringify(content) : '', [['e', request.id], ['actor', actor]]))
      if (catalog_digest !== digest) return step(2204, { ok: false, reason: 'catalog_digest_mismatch', catalog_digest: digest })
      if (tool !== 'app.config.read' && actor !== admin) {
        return relay.publish(sign(2210, JSON.stringify({ class: 'approval', request_id: request.id, tool }), []))
      }
      await step(2203)
      await step(2205, { operation: request.id, stage: 'executing', progress: 0.5 })
      if (args.app === 'slow') return
      const result = { app: args.app, session_id: 42, cookies: ['a', { name: 'kept' }] }
      await step(2204, { ok: true, result, catalog_digest })
    })
    console.error('ready')
  },
}

roles[role](...args).catch(error => {
  console.error(error)
  process.exit(1)
})
