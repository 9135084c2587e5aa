package config

// Approvals configures how calls are held.
type Approvals struct{}
