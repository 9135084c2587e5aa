# A sluice.yaml for a server: read a systemd service's status and logs, and restart it.
# Use it as it is with `sluice mcp service`, or over Nostr with `sluice node`.
servers:
  service:
    operations:
      status:
        description: Show whether a service is running.
        effect: read
        input:
          properties:
            unit: &unit {enum: [nginx, postgresql], description: The service's name.}
          required: [unit]
        argv: [systemctl, status, --no-pager, --lines=0, "{unit}"]
        success: [0, 3] # 3 is a service that is stopped
      logs:
        description: Read the newest lines of a service's log.
        effect: read
        input:
          properties:
            unit: *unit
            lines: {type: integer, minimum: 1, maximum: 1000, default: 100}
            since: {type: string, description: "A time such as 2027-01-02 09:00, or 1 hour ago."}
          required: [unit]
        argv: [journalctl, --no-pager, "--unit={unit}", "--lines={lines}", "--since={since}"]
      restart:
        description: Restart a service.
        effect: local_change
        input:
          properties:
            unit: *unit
          required: [unit]
        argv: [systemctl, restart, --no-ask-password, "{unit}"]
        timeout: 2m
