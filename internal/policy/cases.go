package policy

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"go.yaml.in/yaml/v3"

	"sluice/internal/config"
	"sluice/internal/rawjson"
)

// Case is a call that is not made, and what a policy should make of it.
type Case struct {
	config.Pos
	Name   string     `yaml:"name"`
	Tool   string     `yaml:"tool"`
	Method string     `yaml:"method"`
	Args   Literal    `yaml:"args"`
	Intent Literal    `yaml:"intent"`
	Caller CaseCaller `yaml:"caller"`
	// Time is in RFC 3339, or empty for now.
	Time string `yaml:"time"`
	// Definition stands in for the tool's pin.
	Definition Literal `yaml:"definition"`
	// After are the tools that the caller has used within the hour.
	After []string `yaml:"after"`

	Expect string `yaml:"expect"`
	Rule   string `yaml:"rule"`
}

// CaseCaller is a Caller as a case gives it.
type CaseCaller struct {
	Name    string   `yaml:"name"`
	Owner   string   `yaml:"owner"`
	Runtime string   `yaml:"runtime"`
	Tenant  string   `yaml:"tenant"`
	Front   string   `yaml:"front"`
	Groups  []string `yaml:"groups"`
	Claims  Literal  `yaml:"claims"`
	Address string   `yaml:"address"`
	Key     string   `yaml:"key"`
}

// Literal is JSON that is written as YAML. Numbers keep their digits.
type Literal rawjson.Value

// UnmarshalYAML implements yaml.Unmarshaler.
func (l *Literal) UnmarshalYAML(n *yaml.Node) error {
	// This refuses repeated keys, and aliases that contain themselves or expand too far.
	var plain any
	if err := n.Decode(&plain); err != nil {
		return err
	}
	*l = Literal(jsonOf(n))
	return nil
}

func jsonOf(n *yaml.Node) rawjson.Value {
	switch {
	case n.Kind == yaml.AliasNode:
		return jsonOf(n.Alias)
	case n.Kind == yaml.SequenceNode:
		var elements []rawjson.Value
		for _, e := range n.Content {
			elements = append(elements, jsonOf(e))
		}
		return rawjson.Array(elements)
	case n.Kind == yaml.MappingNode:
		var members map[string]yaml.Node
		_ = n.Decode(&members) // it has decoded before; this time it is for <<
		object := map[string]rawjson.Value{}
		for name, member := range members {
			object[name] = jsonOf(&member)
		}
		return rawjson.From(object)
	case n.ShortTag() == "!!null":
		return rawjson.Value("null")
	case n.ShortTag() == "!!bool":
		return rawjson.From(n.Value[0]|' ' == 't')
	case n.ShortTag() != "!!str" && rawjson.Check([]byte(n.Value)) == nil:
		return rawjson.Value(n.Value)
	}
	return rawjson.Quote(n.Value)
}

// Action returns the call of a case.
func (c *Case) Action(in *Inventory) (*Action, error) {
	who := c.Caller
	a := &Action{Method: cmp.Or(c.Method, callMethod), Args: rawjson.Value(c.Args), Intent: rawjson.Value(c.Intent), Time: time.Now(), Caller: &Caller{
		Name: cmp.Or(who.Name, "local"), Owner: who.Owner, Runtime: who.Runtime, Tenant: who.Tenant, Front: cmp.Or(who.Front, "stdio"),
		Groups: who.Groups, Claims: rawjson.Value(who.Claims), Address: who.Address, Key: who.Key,
	}}
	if a.Args == nil {
		a.Args = rawjson.Value(`{}`)
	}
	if err := rawjson.Check(a.Args); err != nil {
		return nil, fmt.Errorf("the arguments are not JSON: %w", err)
	} else if a.Args.Kind() != '{' {
		return nil, errors.New(`the arguments must be an object, such as {"path": "/tmp"}`)
	}
	var err error
	if c.Time != "" {
		if a.Time, err = time.Parse(time.RFC3339, c.Time); err != nil {
			return nil, fmt.Errorf("%q is not a time with its zone, such as 2027-01-31T09:30:00Z", c.Time)
		}
	}
	if a.Tool, err = in.Find(c.Tool, a.Method); err == nil && c.Definition != nil {
		a.Tool = in.tool(a.Tool.Source.Name, a.Tool.Name, rawjson.Value(c.Definition))
	}
	return a, err
}

// Result is how a case came out.
type Result struct {
	Name   string  `json:"name"`
	At     string  `json:"at"`
	Passed bool    `json:"passed"`
	Want   string  `json:"want"`
	Got    Verdict `json:"got"`
	// Note says if the tool had no definition.
	Note string `json:"note,omitzero"`
}

// Test runs the cases in a YAML file.
func (p *Policy) Test(in *Inventory, file string, data []byte) ([]Result, error) {
	var suite struct {
		Cases []Case `yaml:"cases"`
	}
	if err := config.Decode(file, data, &suite); err != nil {
		return nil, err
	}
	if len(suite.Cases) == 0 {
		return nil, fmt.Errorf("%s has no cases; list them under `cases:`", file)
	}
	var results []Result
	for _, c := range suite.Cases {
		result, err := p.run(&c, in)
		if err != nil {
			return nil, c.Errorf("%w", err)
		}
		results = append(results, result)
	}
	return results, nil
}

func (p *Policy) run(c *Case, in *Inventory) (Result, error) {
	var want Effect
	if err := want.UnmarshalText([]byte(c.Expect)); err != nil {
		return Result{}, fmt.Errorf("expect: %w", err)
	}
	a, err := c.Action(in)
	if err != nil {
		return Result{}, err
	}
	r := Result{Name: cmp.Or(c.Name, c.Tool), At: place(c.Pos), Want: c.Expect, Got: p.try(a), Note: in.Unpinned(a)}
	origins := map[config.Label]string{}
	for _, name := range slices.Backward(c.After) {
		earlier, err := in.Find(name, callMethod)
		if err != nil {
			return Result{}, fmt.Errorf("after: %w", err)
		}
		for _, label := range earlier.Labels {
			origins[label] = earlier.Source.Name
		}
	}
	if private, untrusted := origins[config.Private], origins[config.Untrusted]; private != "" && untrusted != "" && goesOut(a) {
		r.Got = holdFlow(r.Got, private, untrusted)
	}
	if c.Rule != "" {
		r.Want += " by " + c.Rule
	}
	r.Passed = r.Got.Effect == want && (c.Rule == "" || c.Rule == r.Got.Rule)
	return r, nil
}
