// A relay that Sluice did not write: @nostr-relay/core, keeping events in memory.
// Usage: nostr-relay.cjs PORT. Like NostrHost's relay, it wants NIP-42 for everything.
const { NostrRelay } = require('@nostr-relay/core')
const { EventRepository } = require('@nostr-relay/common')
const { Validator } = require('@nostr-relay/validator')
const { matchFilter } = require('nostr-tools')
const { WebSocketServer } = require('ws')

class Memory extends EventRepository {
  events = []
  isSearchSupported() { return false }
  upsert(event) {
    this.events.unshift(event)
    console.error('stored', JSON.stringify(event))
    return { isDuplicate: false }
  }
  find(filter) { return this.events.filter(e => matchFilter(filter, e)).slice(0, filter.limit ?? 100) }
  async destroy() {}
}

const relay = new NostrRelay(new Memory(), { hostname: '127.0.0.1' })
const validator = new Validator()
const server = new WebSocketServer({ host: '127.0.0.1', port: Number(process.argv[2]) })
server.on('listening', () => console.error(`listening at ws://127.0.0.1:${server.address().port}`))
server.on('connection', socket => {
  relay.handleConnection(socket)
  socket.on('close', () => relay.handleDisconnect(socket))
  socket.on('error', () => {})
  socket.on('message', async data => {
    try {
      const message = await validator.validateIncomingMessage(data)
      if (message[0] === 'EVENT' && !relay.isAuthorized(socket)) {
        socket.send(JSON.stringify(['OK', message[1].id, false, 'auth-required: who are you?']))
      } else if (message[0] === 'REQ' && !relay.isAuthorized(socket)) {
        socket.send(JSON.stringify(['CLOSED', message[1], 'auth-required: who are you?']))
      } else {
        await relay.handleMessage(socket, message)
      }
    } catch (error) {
      console.error('invalid message:', error.message)
      socket.send(JSON.stringify(['NOTICE', error.message]))
    }
  })
})
