# Sluice reads this file at start, and again whenever it changes.

servers:
  # files:
  #   command: npx
  #   args: [-y, "@modelcontextprotocol/server-filesystem", ~/src]

# These are the defaults, spelled out: a policy section replaces them whole.
policy:
  default: ask # when no rule matches: ask, deny or allow
  rules: # in any order: deny beats ask, and ask beats allow
    - {name: reads, effect: allow, when: tool.readOnly}
