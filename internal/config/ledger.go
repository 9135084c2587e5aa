package config

// Ledger configures retention and witnesses.
type Ledger struct{}

// Store is a PostgreSQL URL, or empty for SQLite in the home.
type Store string
