package policy

import (
	"bytes"
	"fmt"
	"reflect"

	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/common/types/traits"

	"sluice/internal/rawjson"
)

type celValue = ref.Val

// decode turns JSON into a value for CEL. An object's members are decoded only
// if they are read. s is nil for anything but arguments.
func decode(raw rawjson.Value, s *scope) celValue {
	switch raw.Kind() {
	case '{':
		return &object{raw: raw, scope: s}
	case '[':
		var elements []celValue
		for e := range rawjson.Elements(raw) {
			elements = append(elements, decode(e, s))
		}
		return types.NewRefValList(types.DefaultTypeAdapter, elements)
	case '"':
		return types.String(rawjson.Unquote(raw))
	case 't', 'f':
		return types.Bool(rawjson.IsTrue(raw))
	case '0':
		return number(raw)
	}
	return types.NullValue
}

// object is a JSON object as a CEL map.
type object struct {
	raw     rawjson.Value
	scope   *scope
	members []member // filled in on first use
}

type member struct {
	name  []byte
	raw   rawjson.Value
	value celValue
}

func (o *object) list() []member {
	if len(o.members) == 0 {
		for name, raw := range rawjson.Members(o.raw) {
			o.members = append(o.members, member{name: name, raw: raw})
		}
	}
	return o.members
}

func (m *member) decoded(s *scope) celValue {
	if m.value == nil {
		m.value = decode(m.raw, s)
	}
	return m.value
}

// find also notes a key that a server might take for the one that is asked for,
// unless the tool's schema has it as a property of its own.
func (o *object) find(name string) (value celValue, found bool) {
	members := o.list()
	for i := range members {
		switch m := &members[i]; {
		case string(m.name) == name:
			value, found = m.decoded(o.scope), true
		case o.scope != nil && bytes.EqualFold(m.name, []byte(name)) && !o.scope.action.Tool.inputSchema().Declares(string(m.name)):
			o.scope.twin = fmt.Errorf("the argument %.64q differs only by case from %.64q, which a rule reads", m.name, name)
		}
	}
	return value, found
}

func (o *object) Find(key celValue) (celValue, bool) {
	name, ok := key.(types.String)
	if !ok {
		return nil, false
	}
	return o.find(string(name))
}

func (o *object) Get(key celValue) celValue {
	if value, found := o.Find(key); found {
		return value
	}
	return types.NewErr("no such key: %v", key)
}

func (o *object) Contains(key celValue) celValue {
	_, found := o.Find(key)
	return types.Bool(found)
}

// Iterator keeps the keys in their order, so that a decision can be repeated.
func (o *object) Iterator() traits.Iterator {
	var names []string
	for _, m := range o.list() {
		names = append(names, string(m.name))
	}
	return types.NewStringList(types.DefaultTypeAdapter, names).Iterator()
}

func (o *object) whole() traits.Mapper {
	all := map[celValue]celValue{}
	for i, m := range o.list() {
		all[types.String(m.name)] = o.members[i].decoded(o.scope)
	}
	return types.NewRefValMap(types.DefaultTypeAdapter, all)
}

func (o *object) Size() celValue                              { return types.Int(len(o.list())) }
func (o *object) Type() ref.Type                              { return types.MapType }
func (o *object) Value() any                                  { return o.whole().Value() }
func (o *object) Equal(other celValue) celValue               { return o.whole().Equal(other) }
func (o *object) ConvertToType(t ref.Type) celValue           { return o.whole().ConvertToType(t) }
func (o *object) ConvertToNative(t reflect.Type) (any, error) { return o.whole().ConvertToNative(t) }
