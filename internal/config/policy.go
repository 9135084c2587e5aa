package config

// Policy is the rules that decide each call.
type Policy struct {
	Default string `yaml:"default"`
	Rules   []Rule `yaml:"rules"`
}

// Rule is one rule of a policy.
type Rule struct {
	Pos
	Name   string   `yaml:"name"`
	Effect string   `yaml:"effect"`
	Tools  []string `yaml:"tools"`
	When   string   `yaml:"when"`
}

// DefaultPolicy applies when the file has no policy section.
func DefaultPolicy() *Policy {
	return &Policy{Default: "ask", Rules: []Rule{{Name: "reads", Effect: "allow", When: "tool.readOnly"}}}
}
