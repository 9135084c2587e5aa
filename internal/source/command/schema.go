package command

import (
	"fmt"
	"slices"
	"strings"

	"sluice/internal/config"
	"sluice/internal/rawjson"
	"sluice/internal/schema"
)

// checkSchema is needed because the gate lets calls through to a tool whose schema it cannot compile.
func checkSchema(input rawjson.Value) error {
	if err := checkKeywords(input); err != nil {
		return err
	}
	_, err := schema.Compile(input)
	return err
}

// keywords are those that bear on an object of plain values.
const keywords = `$comment $defs $ref $schema additionalProperties allOf anyOf const default dependentRequired dependentSchemas
	deprecated description else enum examples exclusiveMaximum exclusiveMinimum format if maxLength maxProperties maximum
	minLength minProperties minimum multipleOf not oneOf pattern properties required then title type`

// checkKeywords refuses what JSON Schema would ignore, so that a misspelt limit does not switch itself off.
func checkKeywords(schema rawjson.Value) error {
	known := strings.Fields(keywords)
	for name, value := range rawjson.Members(schema) {
		var inner []rawjson.Value
		switch string(name) {
		case "properties", "$defs", "dependentSchemas":
			for _, v := range rawjson.Members(value) {
				inner = append(inner, v)
			}
		case "allOf", "anyOf", "oneOf":
			inner = slices.Collect(rawjson.Elements(value))
		case "not", "if", "then", "else":
			inner = []rawjson.Value{value}
		}
		if !slices.Contains(known, string(name)) {
			return fmt.Errorf("%q is no keyword for a string, a number or a boolean; %s", name, config.Suggest(string(name), known))
		}
		for _, v := range inner {
			if err := checkKeywords(v); err != nil {
				return err
			}
		}
	}
	return nil
}
