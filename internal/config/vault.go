package config

// Vault configures the vault source.
type Vault struct{}

// Redaction configures the redactor.
type Redaction struct{}
