package schema

import (
	"fmt"
	"math/big"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/santhosh-tekuri/jsonschema/v6/kind"
	"golang.org/x/text/language"
	"golang.org/x/text/message"
)

const maxFaults = 5

// describe lists where and how a value fails, leaving the value itself out: it may be a secret.
func describe(faults []string, e *jsonschema.ValidationError) []string {
	for _, cause := range e.Causes[:min(len(e.Causes), 100)] {
		faults = describe(faults, cause)
	}
	if len(e.Causes) > 0 {
		return faults
	}
	var fault string
	switch k := e.ErrorKind.(type) {
	case *kind.Type, *kind.Required, *kind.AdditionalProperties, *kind.Enum, *kind.Const, *kind.DependentRequired,
		*kind.MinLength, *kind.MaxLength, *kind.MinItems, *kind.MaxItems:
		fault = k.LocalizedString(message.NewPrinter(language.English))
	case *kind.Minimum:
		fault = "is under the minimum of " + decimal(k.Want)
	case *kind.Maximum:
		fault = "is over the maximum of " + decimal(k.Want)
	case *kind.ExclusiveMinimum:
		fault = "must be more than " + decimal(k.Want)
	case *kind.ExclusiveMaximum:
		fault = "must be less than " + decimal(k.Want)
	case *kind.Pattern:
		fault = "does not match the pattern " + k.Want
	default:
		fault = "breaks the schema's " + strings.Join(append(k.KeywordPath(), "rule"), " ")
	}
	return append(faults, fmt.Sprintf("%.100s: %.200s", strings.Join(append([]string{"args"}, e.InstanceLocation...), "."), fault))
}

func decimal(n *big.Rat) string {
	digits, _ := n.FloatPrec()
	return n.FloatString(digits)
}
