//go:build compat

package compat

import (
	"cmp"
	"encoding/json"
	"go/ast"
	"go/constant"
	"go/types"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
)

const reasonType = module + "/internal/fault.Reason"

func TestHaltReasons(t *testing.T) {
	t.Parallel()
	e := withoutServers(t)
	var reasons []string
	for _, p := range load(e) {
		if reason := p.Types.Scope().Lookup("Reason"); reason != nil && reason.Type().String() == reasonType {
			reasons = constants(reason.Type())
		}
	}
	expectKept(e, "halts.txt", reasons)
}

// constants returns the values of the string constants of a named type.
func constants(t types.Type) (values []string) {
	named, ok := types.Unalias(t).(*types.Named)
	if !ok || named.Obj().Pkg() == nil {
		return nil
	}
	scope := named.Obj().Pkg().Scope()
	for _, name := range scope.Names() {
		if c, ok := scope.Lookup(name).(*types.Const); ok && types.Identical(c.Type(), t) && c.Val().Kind() == constant.String {
			values = append(values, constant.StringVal(c.Val()))
		}
	}
	return values
}

// TestJSONFields reads the types of what the commands and the HTTP endpoints encode,
// since no one run shows every field. A report is named after the file that prints it.
func TestJSONFields(t *testing.T) {
	t.Parallel()
	e := withoutServers(t)
	var fields jsonFacts
	for _, p := range load(e) {
		if p.PkgPath != module+"/cmd/pgsource" && p.PkgPath != module+"/internal/run/httpapi" {
			continue
		}
		for _, file := range p.Syntax {
			report := strings.TrimSuffix(filepath.Base(p.Fset.Position(file.Pos()).Filename), ".go")
			for node := range ast.Preorder(file) {
				if call, ok := node.(*ast.CallExpr); ok && encodes(call) {
					fields.value(report+" $", p.TypesInfo.TypeOf(call.Args[len(call.Args)-1]))
				}
			}
		}
	}
	var version map[string]string // its type does not name its fields
	e.Must(json.Unmarshal([]byte(e.Run(0, "version", "--json").Stdout()), &version))
	for name := range version {
		fields = append(fields, "version $."+name+" string")
	}
	expectKept(e, "json.txt", fields)
}

func encodes(call *ast.CallExpr) bool {
	name := types.ExprString(call.Fun)
	return slices.Contains([]string{"printJSON", "Encode", "reply"}, name[strings.LastIndex(name, ".")+1:])
}

// jsonFacts has a line for the type at each path, for each of its fixed values, and
// for each field that is never left out.
type jsonFacts []string

func (f *jsonFacts) value(path string, t types.Type) {
	if types.NewMethodSet(t).Lookup(nil, "MarshalJSON") != nil {
		*f = append(*f, path+" custom")
		return
	}
	if types.NewMethodSet(t).Lookup(nil, "MarshalText") != nil {
		*f = append(*f, path+" string")
		return
	}
	switch u := t.Underlying().(type) {
	case *types.Pointer:
		f.value(path, u.Elem())
	case *types.Slice:
		f.value(path+"[]", u.Elem())
	case *types.Map:
		f.value(path+".*", u.Elem())
	case *types.Struct:
		f.fields(path, u)
	case *types.Basic:
		kind := u.Name()
		if u.Info()&types.IsInteger != 0 {
			kind = "integer"
		}
		if *f = append(*f, path+" "+kind); t.String() != reasonType {
			for _, value := range constants(t) {
				*f = append(*f, path+` = "`+value+`"`)
			}
		}
	}
}

func (f *jsonFacts) fields(path string, s *types.Struct) {
	for i := range s.NumFields() {
		field := s.Field(i)
		name, options, _ := strings.Cut(reflect.StructTag(s.Tag(i)).Get("json"), ",")
		switch {
		case field.Embedded() && name == "":
			f.value(path, field.Type())
		case field.Exported() && name != "-":
			at := path + "." + cmp.Or(name, field.Name())
			if f.value(at, field.Type()); !strings.Contains(options, "omit") {
				*f = append(*f, at+" is never left out")
			}
		}
	}
}
